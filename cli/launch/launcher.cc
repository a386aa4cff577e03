#include "cli/launch/launcher.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <poll.h>
#include <sys/signalfd.h>
#include <algorithm>
#include <csignal>
#include <cstring>
#include <iostream>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "cli/launch/child.h"
#include "cli/launch/server_log.h"
#include "client/cpp/common/launcher_note.h"
#include "client/cpp/common/private_servers.h"
#include "core/base/clock.h"
#include "core/base/process.h"
#include "core/base/secret.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/net.h"
#include "core/shm/packet_socket.h"

namespace muster {
namespace {

// After a failure, how long the other ranks get to report and exit by
// themselves.
constexpr absl::Duration kReportTime = absl::Seconds(3);
// How long a rank gets between a signal to stop and SIGKILL.
constexpr absl::Duration kStopTime = absl::Seconds(5);
constexpr absl::Duration kLogInterval = absl::Milliseconds(500);

absl::StatusOr<int> FreePort() {
  MUSTER_ASSIGN_OR_RETURN(const Address any,
                          Address::ParseNumeric("127.0.0.1:0"));
  MUSTER_ASSIGN_OR_RETURN(const Fd listener, any.Listen());
  MUSTER_ASSIGN_OR_RETURN(const Address bound, Address::OfSocket(listener));
  return bound.ToHostPort().port;
}

// Starts the ranks' processes, and supervises them until all have exited.
class Supervisor {
 public:
  explicit Supervisor(const LaunchOptions& options) : options_(options) {
    sigemptyset(&signals_);
    for (const int signal :
         {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGPIPE})
      sigaddset(&signals_, signal);
    // The parent process may have left SIGCHLD ignored, which would discard the
    // ranks' exit codes.
    std::signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals_, nullptr);
    received_ = Fd(signalfd(-1, &signals_, SFD_CLOEXEC | SFD_NONBLOCK));
  }
  ~Supervisor() { SignalAll(SIGKILL); }

  // Starts the next rank.
  absl::Status Add(Environment variables) {
    if (!notes_.valid()) return SystemError("cannot make a file in memory");
    variables[LauncherNote::kVariable] =
        absl::StrCat(ranks_.size() * sizeof(LauncherNote), ":/proc/", getpid(),
                     "/fd/", notes_.get());
    ranks_.push_back({std::move(variables)});
    return Start(static_cast<int>(ranks_.size()) - 1);
  }

  // Waits until all ranks have exited, and returns the job's exit code. While
  // it waits, it prints new errors from the log of `servers`, which may be
  // null.
  int Wait(const PrivateServers* servers) {
    LoggedErrors errors(servers == nullptr ? "" : servers->settings().log);
    for (Reap(); !running_.empty(); Reap()) {
      pollfd event = {received_.get(), POLLIN};
      poll(&event, 1, PollTimeout(std::min(deadline_, Now() + kLogInterval)));
      const std::string news = errors.TakeNew();
      std::cerr << news;
      if (!news.empty() && !stopping_ && WasWorkerRefused(*servers)) {
        std::cerr << "muster: the coordinator has not accepted this host's "
                     "worker; it needs the "
                     "shared token or the workers' token, in "
                     "MUSTER_WORKER_TOKEN or MUSTER_TOKEN\n";
        exit_code_ = 1;
        Stop(SIGTERM);
      }
      if (signalfd_siginfo signal;
          read(received_.get(), &signal, sizeof(signal)) > 0)
        OnSignal(static_cast<int>(signal.ssi_signo));
      if (Now() >= deadline_) Stop(SIGTERM);
    }
    return exit_code_;
  }

 private:
  struct Rank {
    Environment variables;
    int starts = 0;
  };

  // Returns the note of a process that has exited, and clears it.
  LauncherNote TakeNote(int rank) {
    const auto offset = static_cast<off_t>(rank * sizeof(LauncherNote));
    LauncherNote note;
    const LauncherNote blank;
    if (pread(notes_.get(), &note, sizeof(note), offset) > 0)
      std::ignore = pwrite(notes_.get(), &blank, sizeof(blank), offset);
    note.seat[sizeof(note.seat) - 1] = '\0';
    return note;
  }

  // In an elastic group the coordinator assigns the ranks, so RANK is not one.
  std::string NameOf(const std::vector<int>& ranks) const {
    const std::string text = FormatRanks(ranks);
    struct stat notes = {};
    if (fstat(notes_.get(), &notes) != 0 || notes.st_size == 0) return text;
    return absl::StrCat(ranks.size() == 1 ? "the process" : "the processes",
                        " with RANK=", text.substr(text.find(' ') + 1));
  }

  // A worker exits for good if the coordinator refuses it. One that was killed
  // is back within a moment.
  bool WasWorkerRefused(const PrivateServers& servers) const {
    if (options_.coordinator.empty()) return false;
    for (int attempt = 0; attempt < 20; ++attempt) {
      if (ConnectToWorker(servers.settings().socket(0)).ok()) return false;
      absl::SleepFor(absl::Milliseconds(100));
    }
    return true;
  }

  void OnSignal(int signal) {
    // The process that reads the output may have exited, as `tee` does after
    // Ctrl-C. SIGPIPE is ignored so that the ranks still get time to stop.
    if (signal == SIGCHLD || signal == SIGPIPE) return;
    // Schedulers use these signals to announce a preemption. Forward them, and
    // let the job continue.
    if (signal == SIGUSR1 || signal == SIGUSR2) {
      for (const auto& [process, rank] : running_) kill(process, signal);
      return;
    }
    exit_code_ = 128 + signal;
    Stop(signal);
  }

  absl::Status Start(int rank) {
    Environment& variables = ranks_[rank].variables;
    variables["MUSTER_RESTARTS"] = absl::StrCat(ranks_[rank].starts++);
    MUSTER_ASSIGN_OR_RETURN(const pid_t process,
                            StartChild(options_.command, variables, SIGKILL));
    running_[process] = rank;
    return absl::OkStatus();
  }

  // Returns whether the rank was restarted.
  bool Restart(int rank) {
    if (restarts_ == options_.restarts) return false;
    std::cerr << absl::StrCat("muster: restarting ", NameOf({rank}), " (",
                              ++restarts_, " of ", options_.restarts, ")\n");
    const absl::Status status = Start(rank);
    if (!status.ok())
      std::cerr << absl::StrCat("muster: ", status.message(), "\n");
    return status.ok();
  }

  void SignalAll(int signal) {
    for (const auto& [process, rank] : running_) kill(-process, signal);
  }

  // Sends `signal` to all ranks. Later calls send SIGKILL instead.
  void Stop(int signal) {
    std::vector<int> ranks;
    for (const auto& [process, rank] : running_) ranks.push_back(rank);
    std::sort(ranks.begin(), ranks.end());
    std::cerr << absl::StrCat("muster: ", stopping_ ? "killing " : "stopping ",
                              NameOf(ranks), "\n");
    SignalAll(stopping_ ? SIGKILL : signal);
    SignalAll(SIGCONT);
    stopping_ = true;
    deadline_ = Now() + kStopTime;
  }

  void Reap() {
    for (const auto& [process, rank] : std::map(running_)) {
      siginfo_t end = {};
      // Do not reap the process yet. Until it is reaped, its pid cannot be
      // reused, so the kill() below cannot hit an unrelated process group.
      if (waitid(P_PID, process, &end, WEXITED | WNOHANG | WNOWAIT) != 0 ||
          end.si_pid == 0)
        continue;
      const bool exited = end.si_code == CLD_EXITED;
      const bool failed = !exited || end.si_status != 0;
      if (failed || stopping_) kill(-process, SIGKILL);
      waitpid(process, nullptr, 0);
      running_.erase(process);
      if (!failed || stopping_) continue;
      const LauncherNote note = TakeNote(rank);
      std::cerr << absl::StrCat(
          "muster: ", NameOf({rank}), " (pid ", process,
          note.seat[0] == '\0' ? "" : ", last ", Printable(note.seat), ") ",
          exited ? absl::StrCat("exited with code ", end.si_status)
                 : absl::StrCat("was ended by signal ", end.si_status, " (",
                                strsignal(end.si_status), ")"),
          "\n");
      if (note.is_final != 0) restarts_ = options_.restarts;
      if (Restart(rank)) continue;
      if (exit_code_ == 0)
        exit_code_ = exited ? end.si_status : 128 + end.si_status;
      if (!options_.keep_going || note.is_final != 0)
        deadline_ = std::min(deadline_, Now() + kReportTime);
    }
  }

  const LaunchOptions& options_;
  std::vector<Rank> ranks_;
  int restarts_ = 0;
  const Fd notes_{memfd_create(LauncherNote::kFileName, MFD_CLOEXEC)};
  sigset_t signals_;
  Fd received_;
  std::map<pid_t, int> running_;
  int exit_code_ = 0;
  bool stopping_ = false;
  absl::Time deadline_ = absl::InfiniteFuture();
};

// Starts private servers, and adds the variables that ranks need to reach the
// coordinator to `variables`.
absl::StatusOr<std::unique_ptr<PrivateServers>> StartPrivateServers(
    const LaunchOptions& options, Environment& variables) {
  // A scoped token belongs to another cluster, so the private servers do not
  // use it.
  const std::string token(absl::StripAsciiWhitespace(GetEnv("MUSTER_TOKEN")));
  MUSTER_ASSIGN_OR_RETURN(
      std::unique_ptr<PrivateServers> servers,
      PrivateServers::Start(
          {.job = variables["MUSTER_JOB"],
           .key = RandomId(),
           .program = OwnPath(),
           .workers = options.workers,
           .token = token.starts_with(kScopedTokenPrefix) ? "" : token,
           .http = options.http}));
  const PrivateServers::Settings& settings = servers->settings();
  variables["MUSTER_COORDINATOR"] = settings.coordinator;
  if (settings.tls.on())
    variables["MUSTER_TLS_SERVER_NAME"] = settings.tls.server_name;
  if (!settings.dashboard.empty())
    std::cerr << absl::StrCat("muster: dashboard at ", settings.dashboard,
                              "\n");
  return servers;
}

// Starts workers for a coordinator that is already running, and adds the
// variables that ranks need to `variables`.
absl::StatusOr<std::unique_ptr<PrivateServers>> StartOwnWorkers(
    const LaunchOptions& options, Environment& variables) {
  if (!options.http.empty())
    return Invalid("--http is for a private coordinator, but the coordinator ",
                   Quoted(options.coordinator),
                   " is given; pass --http to that coordinator instead");
  const std::string own_token = GetEnv("MUSTER_WORKER_TOKEN");
  const std::string token(absl::StripAsciiWhitespace(
      own_token.empty() ? GetEnv("MUSTER_TOKEN") : own_token));
  MUSTER_ASSIGN_OR_RETURN(const std::vector<HostPort> addresses,
                          HostPort::ParseList(options.coordinator));
  if (const auto resolved = Address::Resolve(addresses.front());
      token.empty() && !(resolved.ok() && resolved->front().IsLoopback()))
    return Invalid(
        "the coordinator ", Quoted(options.coordinator),
        " is on another host, so the worker that this command starts must "
        "accept "
        "other hosts, and needs the cluster's token; set MUSTER_TOKEN");
  variables["MUSTER_COORDINATOR"] = options.coordinator;
  if (options.job.empty())
    std::cerr << absl::StrCat(
        "muster: this job has no name, so it is called ",
        variables["MUSTER_JOB"],
        "; to add another host to it, pass that name as --job there\n");
  return PrivateServers::Start(
      {.job = variables["MUSTER_JOB"],
       .key = RandomId(),
       .program = OwnPath(),
       .workers = options.workers,
       .worker_name =
           absl::StrCat(HostName(), "-run-", RandomId().substr(0, 6)),
       .coordinator = options.coordinator,
       .token = token,
       .other_hosts = !token.empty()});
}

}  // namespace

absl::StatusOr<int> Launch(const LaunchOptions& options) {
  if (options.workers > options.ranks)
    return Invalid("there are more workers (", options.workers,
                   ") than ranks (", options.ranks, ")");
  Environment variables = {
      {"MUSTER_JOB",
       options.job.empty() ? "run-" + RandomId().substr(0, 10) : options.job},
      {"WORLD_SIZE", absl::StrCat(options.ranks)},
      {"MASTER_ADDR", "127.0.0.1"}};
  // The workers' token grants access to all jobs, so ranks must not inherit it.
  if (!GetEnv("MUSTER_WORKER_TOKEN").empty())
    variables["MUSTER_WORKER_TOKEN"] = "";
  MUSTER_RETURN_IF_ERROR(CheckName("job", variables["MUSTER_JOB"]));

  std::unique_ptr<PrivateServers> servers;
  Supervisor supervisor(options);
  if (GetEnv("MUSTER_WORKER").empty()) {
    MUSTER_ASSIGN_OR_RETURN(servers,
                            options.coordinator.empty()
                                ? StartPrivateServers(options, variables)
                                : StartOwnWorkers(options, variables));
  } else if (!options.http.empty()) {
    return Invalid(
        "--http is for a private coordinator, but MUSTER_WORKER is set; pass "
        "--http to that worker's coordinator instead");
  } else if (options.workers > 1) {
    return Invalid("--workers is ", options.workers,
                   ", but MUSTER_WORKER names a single worker; unset it to get "
                   "private workers");
  }
  MUSTER_ASSIGN_OR_RETURN(const int port, FreePort());
  variables["MASTER_PORT"] = absl::StrCat(port);

  for (int worker = 0, rank = 0; worker < options.workers; ++worker) {
    const int block = options.ranks / options.workers +
                      (worker < options.ranks % options.workers ? 1 : 0);
    if (servers != nullptr)
      variables["MUSTER_WORKER"] = servers->settings().socket(worker);
    variables["LOCAL_WORLD_SIZE"] = absl::StrCat(block);
    for (int local = 0; local < block; ++local, ++rank) {
      variables["RANK"] = absl::StrCat(rank);
      variables["LOCAL_RANK"] = absl::StrCat(local);
      MUSTER_RETURN_IF_ERROR(supervisor.Add(variables));
    }
  }
  const int exit_code = supervisor.Wait(servers.get());
  if (servers != nullptr) {
    servers->ReleaseAndWait();
    if (exit_code != 0)
      std::cerr << absl::StrCat("muster: the log of the private servers is ",
                                servers->settings().log, "\n");
  }
  return exit_code;
}

}  // namespace muster
