// Implements `muster private-servers`, which supervises the private coordinator
// and workers of one job. The PrivateServers class in the client library starts
// this command, and its header describes the behavior that callers see.
//
// A "holder" is a process that is connected to the supervisor. The servers run
// as long as there is at least one holder.

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>
#include <map>
#include <memory>
#include <vector>

#include "absl/strings/strip.h"
#include "cli/flags/command.h"
#include "cli/launch/child.h"
#include "cli/launch/server_log.h"
#include "core/base/log.h"
#include "core/base/process.h"
#include "core/base/secret.h"
#include "core/base/status.h"
#include "core/io/descriptor_quota.h"
#include "core/io/net.h"
#include "core/shm/packet_socket.h"
#include "muster/tls_files.h"
#include "muster/wire/v1/private_servers.pb.h"

namespace muster {
namespace {

struct PrivateServerFlags {
  std::string job;
  int workers = 1;
  std::string worker_name;
  std::string coordinator;
  std::string http;
  bool other_hosts = false;
};

// Schedulers send these signals to every process of a job, so that its ranks
// can save a checkpoint. The ranks need their servers for that, so the signals
// are ignored here, and the servers inherit this setting.
void IgnoreWarningSignals() {
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                           SIGALRM, SIGXCPU, SIGPIPE, SIGXFSZ})
    std::signal(signal, SIG_IGN);
}

class ServerSupervisor {
 public:
  explicit ServerSupervisor(const PrivateServerFlags& flags) : flags_(flags) {}

  void Run() {
    if (const absl::Status status = StartServers(); !status.ok())
      settings_.set_error(std::string(status.message()));
    ServeHolders();
    listener_.Close();
    // Closing the lifeline stops the servers. The workers first finish sending
    // to other hosts, and the coordinator waits for the workers of those hosts.
    lifeline_.Close();
    for (const auto& [server, worker] : servers_) kill(server, SIGCONT);
    for (const auto& [server, worker] : servers_) waitpid(server, nullptr, 0);
  }

 private:
  static constexpr int kCoordinator = -1;

  absl::Status StartServers() {
    MUSTER_ASSIGN_OR_RETURN(*settings_.mutable_log(),
                            OpenServerLog(flags_.job));
    int ends[2];
    if (chdir("/") != 0 || pipe2(ends, O_CLOEXEC) != 0)
      return SystemError("cannot make a pipe");
    servers_end_ = Fd(ends[0]);
    lifeline_ = Fd(ends[1]);

    const TlsFiles tls = TlsFiles().OrEnv();
    settings_.set_job(flags_.job);
    settings_.set_socket_prefix(
        absl::StrCat("@muster/", RandomId(), "/worker-"));
    settings_.set_token(GetEnv("MUSTER_TOKEN"));
    settings_.set_tls_ca(tls.ca);
    settings_.set_tls_cert(tls.cert);
    settings_.set_tls_key(tls.key);
    settings_.set_tls_server_name(tls.server_name);
    settings_.set_coordinator(flags_.coordinator);
    if (flags_.other_hosts)
      listen_ = Address::ParseNumeric("[::]:0")->Listen().ok() ? "[::]:0"
                                                               : "0.0.0.0:0";

    if (flags_.coordinator.empty()) MUSTER_RETURN_IF_ERROR(StartCoordinator());
    for (int worker = 0; worker < flags_.workers; ++worker)
      MUSTER_RETURN_IF_ERROR(StartWorker(worker));
    return absl::OkStatus();
  }

  absl::Status StartCoordinator() {
    std::vector<std::string> arguments = {"coordinator", "--in-memory",
                                          "--listen", listen_};
    if (!flags_.http.empty())
      arguments.insert(arguments.end(), {"--http", flags_.http});
    MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> lines,
                            StartServer(kCoordinator, std::move(arguments),
                                        flags_.http.empty() ? 1 : 2));
    settings_.set_coordinator("127.0.0.1" +
                              lines[0].substr(lines[0].rfind(':')));
    if (!flags_.http.empty())
      settings_.set_dashboard(lines[1].substr(lines[1].rfind(' ') + 1));
    return absl::OkStatus();
  }

  std::string WorkerName(int worker) const {
    return absl::StrCat(flags_.worker_name, "-", worker);
  }

  absl::Status StartWorker(int worker) {
    return StartServer(
               worker,
               {"worker", "--coordinator", settings_.coordinator(), "--socket",
                absl::StrCat(settings_.socket_prefix(), worker), "--name",
                WorkerName(worker), "--listen", "127.0.0.1:0", "--peer-listen",
                listen_},
               1)
        .status();
  }

  // Returns the `count` lines that the server prints once it listens.
  absl::StatusOr<std::vector<std::string>> StartServer(
      int worker, std::vector<std::string> arguments, size_t count) {
    const std::string kind = arguments[0];
    arguments.insert(arguments.begin(), OwnPath());
    arguments.insert(arguments.end(),
                     {"--lifeline", "/proc/self/fd/0", "--ignore-signals"});
    // Require client certificates, because the token reaches other hosts
    // through the job's own store, which may not be encrypted.
    if (flags_.other_hosts && !settings_.tls_ca().empty())
      arguments.emplace_back("--tls-mutual");

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
    const Fd output(ends[0]);
    MUSTER_ASSIGN_OR_RETURN(const pid_t server,
                            StartChild(arguments, {}, /*orphan_signal=*/0,
                                       servers_end_, Fd(ends[1])));
    std::vector<std::string> lines(1);
    for (char next; read(output.get(), &next, 1) == 1;) {
      if (next != '\n') {
        lines.back() += next;
      } else if (lines.size() < count) {
        lines.emplace_back();
      } else {
        servers_[server] = worker;
        return lines;
      }
    }
    waitpid(server, nullptr, 0);
    return absl::UnavailableError(absl::StrCat(
        "the private ", kind, " did not start: ",
        absl::StripPrefix(LastLineOf(settings_.log()), "muster: ")));
  }

  // Accepts holders and restarts workers, until no holder is left.
  void ServeHolders() {
    sigset_t deaths;
    sigemptyset(&deaths);
    sigaddset(&deaths, SIGCHLD);
    const Fd signals(signalfd(-1, &deaths, SFD_CLOEXEC | SFD_NONBLOCK));
    for (Accept(); !holders_.empty(); Accept()) {
      // The last holder waits for its connection to close, which tells it that
      // the servers have stopped. Other holders remain, so this one need not
      // wait.
      last_holder_.Close();
      std::vector<pollfd> events = {{listener_.get(), POLLIN},
                                    {signals.get(), POLLIN}};
      for (const auto& [number, holder] : holders_)
        events.push_back({number, POLLIN});
      poll(events.data(), events.size(), /*timeout=*/-1);
      if (signalfd_siginfo death;
          read(signals.get(), &death, sizeof(death)) > 0)
        ReapServers();
      // A holder never sends data, so any event means that it has disconnected.
      for (size_t i = 2; i < events.size(); ++i) {
        if (events[i].revents != 0)
          last_holder_ = std::move(holders_.extract(events[i].fd).mapped());
      }
    }
  }

  void Accept() {
    for (int number; (number = accept4(listener_.get(), nullptr, nullptr,
                                       SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;) {
      Fd holder(number);
      if (PeerOf(holder).uid == geteuid() && SendPacket(holder, settings_))
        holders_[number] = std::move(holder);
    }
  }

  // Handles servers that have died. A worker that was killed is restarted. A
  // worker that exited by itself is not, because it would only exit again.
  void ReapServers() {
    int status = 0;
    for (pid_t server; (server = waitpid(-1, &status, WNOHANG)) > 0;) {
      const int worker = servers_.extract(server).mapped();
      if (worker == kCoordinator) {
        // Stop accepting holders, so that the next process starts new servers.
        listener_.Close();
        Log(LogLevel::kError, "the private coordinator has died");
      } else if (WIFEXITED(status)) {
        Log(LogLevel::kError, WorkerName(worker),
            " has stopped: ", LastLineOf(settings_.log()));
      } else {
        const absl::Status started = StartWorker(worker);
        Log(LogLevel::kError, WorkerName(worker), " has died, and ",
            started.ok() ? "was restarted" : started.message());
      }
    }
  }

  const PrivateServerFlags& flags_;
  Fd listener_{STDIN_FILENO};
  std::string listen_ = "127.0.0.1:0";
  wire::v1::PrivateServers settings_;
  // The two ends of the pipe that keeps the servers running. The servers stop
  // when `lifeline_` is closed, which also happens if this process is killed.
  Fd lifeline_;
  Fd servers_end_;
  // Maps the pid of each running server to its worker number, or to
  // kCoordinator.
  std::map<pid_t, int> servers_;
  std::map<int, Fd> holders_;
  Fd last_holder_;
};

absl::StatusOr<int> SupervisePrivateServers(const PrivateServerFlags& flags) {
  int listens = 0;
  socklen_t size = sizeof(listens);
  if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) !=
          0 ||
      listens == 0)
    return Invalid(
        "Muster runs this command itself; to start servers by hand, use "
        "`muster up`");
  IgnoreWarningSignals();
  std::signal(SIGCHLD, SIG_DFL);
  // Fork so that the supervisor is not a child of the rank that started it. A
  // rank that waits for all its children then does not wait for the supervisor.
  const pid_t child = fork();
  if (child < 0) return SystemError("cannot start a process");
  if (child > 0) return 0;

  // Raise the limit on open files, because each rank may hold a connection.
  RaiseDescriptorLimit();
  ServerSupervisor(flags).Run();
  return 0;
}

}  // namespace

void AddPrivateServersCommand(Command muster) {
  const auto flags = std::make_shared<PrivateServerFlags>();
  Command command =
      muster.Subcommand("private-servers",
                        "Supervise a job's private servers; `run`, `join` and "
                        "the PyTorch backend start this command for you");
  command.Add("--job", flags->job, "The job").As("NAME").Required();
  command.Add("--workers", flags->workers, "The number of workers");
  command
      .Add("--worker-name", flags->worker_name,
           "The prefix of the workers' names")
      .As("NAME");
  command
      .Add("--coordinator", flags->coordinator,
           "The job's coordinator, if it is already running")
      .As("HOST:PORT,...");
  command.Add("--http", flags->http, "Serve the dashboard at this address")
      .As("HOST:PORT");
  command.Add("--other-hosts", flags->other_hosts,
              "Listen on all interfaces, so that other hosts can connect");
  command.Run([flags] { return SupervisePrivateServers(*flags); });
}

}  // namespace muster
