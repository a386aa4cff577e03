#include "cli/servers/serving.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "cli/format/output.h"
#include "cli/launch/state_folder.h"
#include "cli/servers/listen_address.h"
#include "core/base/log.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/io/descriptor_quota.h"
#include "core/runtime/thread_limit.h"

namespace muster {
namespace {

constexpr int64_t kMaxCount = 1'000'000'000;

// In the order of LogLevel.
const std::vector<std::string>& LogLevels() {
  static const auto* const levels =
      new std::vector<std::string>{"debug", "info", "warning", "error"};
  return *levels;
}

// Returns how many threads a server starts, not counting a worker's compute
// pool.
int ThreadsNeeded(bool serves_http) {
  constexpr int kOwnThreads = 9;
  constexpr int kHttpThreads = 17;
  // gRPC sizes two of its pools by the machine's number of cores, even if the
  // process may use fewer.
  const int cores = static_cast<int>(sysconf(_SC_NPROCESSORS_CONF));
  const int of_grpc =
      5 + std::clamp(cores, 2, 32) + std::clamp(cores / 2, 2, 16);
  return kOwnThreads + of_grpc + (serves_http ? kHttpThreads : 0);
}

// Makes Serve() return. Can be called from any thread. It does not use SIGTERM,
// because --ignore-signals ignores that signal.
void StopServing() { kill(getpid(), SIGRTMIN); }

// Returns the folder for the coordinator's state, or an empty string if the
// state is in memory or in etcd.
absl::StatusOr<std::string> DataFolder(const CoordinatorFlags& flags,
                                       bool has_etcd) {
  const int choices =
      int{!flags.data.empty()} + int{has_etcd} + int{flags.in_memory};
  if (choices > 1)
    return Invalid("give only one of --data, --etcd and --in-memory");
  return choices == 1 ? flags.data : StateFolder();
}

}  // namespace

void ServerFlags::AddTo(Command command) {
  token.AddTo(command);
  AddTlsFlags(command, tls);
  command.Add(
      "--tls-mutual", mutual_tls,
      "Accept only clients with a certificate that --tls-ca has signed");
  command.Add("--insecure", insecure,
              "If there is no token, serve all users anyway, and allow "
              "listening on addresses other than loopback");
  command.Add("--log-level", log_level, "The lowest severity that is logged")
      .OneOf(LogLevels());
  command.Add("--log-format", log_format, "The format of the log")
      .OneOf({"text", "json"});
  command
      .Add("--http", http,
           "Serve Prometheus metrics at this address; a coordinator also "
           "serves the dashboard there")
      .As("HOST:PORT");
  command
      .Add("--lifeline", lifeline,
           "Stop when no process has this FIFO open for writing; a coordinator "
           "also waits until no other worker is attached")
      .As("PATH");
  command.Add("--ignore-signals", ignores_signals,
              "Ignore SIGINT and SIGTERM, and stop only through --lifeline");
}

void CoordinatorFlags::AddTo(Command command) {
  command
      .Add("--listen", listen,
           "The coordinator's gRPC address; port 0 picks a free port")
      .As("HOST:PORT");
  command
      .Add("--data", data,
           "Keep keys and groups in this folder; by default in "
           "$XDG_STATE_HOME/muster")
      .As("DIR");
  command.Add(
      "--in-memory", in_memory,
      "Keep the state in memory only; a restart loses all keys and groups");
  command.Add("--lease", policy.lease,
              "How long a worker may be silent before its ranks count as lost");
  command.Add(
      "--stall-time", policy.stall_time,
      "How long a job may be stuck before the coordinator logs a diagnosis");
  keep_jobs =
      command
          .Add("--keep-jobs", policy.keep_jobs,
               "Delete every job this long after its last use; inf keeps "
               "everything. "
               "By default your keys stay until you delete "
               "them, and data that Muster created itself expires after 24h")
          .WithoutDefault();
  command
      .Add("--job-keys", policy.job_keys,
           "The maximum number of keys and queued values per job")
      .Between(1, kMaxCount);
  command.AddSize("--job-bytes", policy.job_bytes,
                  "The maximum size of the data that one job may store");
  command
      .Add("--job-groups", policy.job_groups,
           "The maximum number of groups per job")
      .Between(1, kMaxCount);
}

void WorkerFlags::AddTo(Command command) {
  command.Add("--socket", socket, "The Unix socket to which ranks attach")
      .As("PATH")
      .OrEnv("MUSTER_WORKER")
      .Required();
  command
      .Add("--peer-listen", peer_listen,
           "The address to which other workers connect; use 0.0.0.0 or [::] if "
           "they are on other hosts. By default a free port on the host of "
           "--listen")
      .As("HOST:PORT");
  command
      .Add("--interface", interface,
           "The network interface on which other workers connect, such as "
           "eth1. With a wildcard in --peer-listen, the default is "
           "GLOO_SOCKET_IFNAME")
      .As("NAME");
  command
      .Add("--name", name,
           "The worker's unique name; by default its host and peer port")
      .As("NAME");
  command.AddSize(
      "--tensor-memory", tensor_memory,
      "The memory limit for tensors that the worker holds itself, of which one "
      "job may use half; by default half of the worker's memory");
  command
      .Add("--job-ranks", job_limits.ranks,
           "The maximum number of ranks per job on this worker; a rank counts "
           "once for each of its groups")
      .Between(1, kMaxCount);
  command
      .Add("--job-works", job_limits.works,
           "The maximum number of works in flight per job on this worker")
      .Between(1, kMaxCount);
  command.AddSize("--job-shared-memory", job_limits.shared_memory,
                  "The maximum size of one job's shared buffers that the "
                  "worker maps; by default the size of the host's memory");
  command.Add("--drain-time", drain_time,
              "How long running collectives get to finish after SIGTERM");
  command.Add("--no-ledger", no_ledger, "").Hidden();
}

absl::Status ServerProcess::Prepare(const ServerFlags& flags) {
  MUSTER_ASSIGN_OR_RETURN(std::string token, flags.token.Read());
  MUSTER_ASSIGN_OR_RETURN(
      authenticator_, Authenticator::Make({std::move(token), flags.tls,
                                           flags.mutual_tls, flags.insecure}));
  if (!flags.lifeline.empty())
    MUSTER_RETURN_IF_ERROR(lifeline_.Open(flags.lifeline));
  SetLogLevel(static_cast<LogLevel>(
      std::find(LogLevels().begin(), LogLevels().end(), flags.log_level) -
      LogLevels().begin()));
  if (flags.log_format == "json") LogAsJson();
  if (!flags.http.empty()) {
    MUSTER_ASSIGN_OR_RETURN(http_, ListenAddress(flags.http, authenticator_));
  }
  if (flags.ignores_signals && flags.lifeline.empty())
    return Invalid(
        "--ignore-signals needs --lifeline, or nothing would stop the server");
  sigemptyset(&stop_signals_);
  sigaddset(&stop_signals_, SIGRTMIN);
  for (const int signal : {SIGINT, SIGTERM}) {
    if (flags.ignores_signals) {
      std::signal(signal, SIG_IGN);
    } else {
      sigaddset(&stop_signals_, signal);
    }
  }
  pthread_sigmask(SIG_BLOCK, &stop_signals_, nullptr);
  // A closed log pipe or a limit on file sizes must not kill the server.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  RaiseDescriptorLimit();
  MUSTER_RETURN_IF_ERROR(CheckRoomForThreads(ThreadsNeeded(http_.has_value())));
  LogInBackground();
  return absl::OkStatus();
}

std::function<void(const absl::Status&)> ServerProcess::Failure() {
  return [this](const absl::Status& failure) {
    failure_ = failure;
    StopServing();
  };
}

absl::Status ServerProcess::StartCoordinator(const CoordinatorFlags& flags) {
  MUSTER_ASSIGN_OR_RETURN(HostPort listen,
                          ListenAddress(flags.listen, authenticator_));
  if (flags.policy.lease < absl::Seconds(1) ||
      flags.policy.lease > absl::Hours(1))
    return Invalid("--lease is ", absl::FormatDuration(flags.policy.lease),
                   "; it must be from 1s to 1h");
  if (flags.policy.stall_time < absl::Seconds(1))
    return Invalid("--stall-time is ",
                   absl::FormatDuration(flags.policy.stall_time),
                   "; it must be at least 1s");
  if (flags.policy.keep_jobs < absl::Seconds(1))
    return Invalid("--keep-jobs is ",
                   absl::FormatDuration(flags.policy.keep_jobs),
                   "; it must be at least 1s");
  if (flags.policy.job_bytes < 1 || flags.policy.job_bytes > int64_t{1} << 50)
    return Invalid("--job-bytes must be from 1 B to 1 PiB");
  CoordinatorOptions options = {.listen = std::move(listen),
                                .authenticator = authenticator_,
                                .policy = flags.policy};
  if (flags.keep_jobs.has_value() && flags.keep_jobs->given())
    options.policy.keep_leftovers = flags.policy.keep_jobs;
  MUSTER_ASSIGN_OR_RETURN(options.etcd, flags.etcd.Read());
  MUSTER_ASSIGN_OR_RETURN(options.data,
                          DataFolder(flags, options.etcd.has_value()));
  options.advertise = flags.etcd.advertise;
  options.on_failure = Failure();
  options.http = http_;
  if (worker_ != nullptr) {
    options.more_services = {worker_->MakeService()};
    options.more_metrics = [this] { return worker_->Measure(); };
  }
  const std::string default_folder = flags.data.empty() ? options.data : "";
  absl::StatusOr<std::unique_ptr<Coordinator>> started =
      Coordinator::Start(std::move(options));
  if (started.ok()) {
    coordinator_ = *std::move(started);
    return absl::OkStatus();
  }
  if (!default_folder.empty() &&
      absl::StrContains(started.status().message(), default_folder)) {
    return {started.status().code(),
            absl::StrCat(started.status().message(),
                         "; that is the default folder, so choose another with "
                         "--data, or pass --in-memory")};
  }
  return started.status();
}

absl::Status ServerProcess::MakeWorker(const WorkerFlags& flags,
                                       const std::string& listen,
                                       bool shares_port) {
  MUSTER_RETURN_IF_ERROR(
      CheckRoomForThreads(ThreadsNeeded(http_.has_value()) + CpuLimit()));
  WorkerOptions options = {
      .socket = std::string(absl::StripAsciiWhitespace(flags.socket)),
      .name = flags.name,
      .authenticator = authenticator_,
      .tensor_memory = flags.tensor_memory,
      .job_limits = flags.job_limits,
      .keeps_ledger = !flags.no_ledger,
      .drain_time = flags.drain_time};

  MUSTER_ASSIGN_OR_RETURN(options.peer_listen,
                          PeerListenAddress(flags.peer_listen, flags.interface,
                                            listen, authenticator_));
  if (!shares_port) {
    MUSTER_ASSIGN_OR_RETURN(options.listen,
                            ListenAddress(listen, authenticator_));
    options.http = http_;
  }
  options.on_refused = Failure();
  worker_ = std::make_unique<Worker>(std::move(options));
  return absl::OkStatus();
}

absl::Status ServerProcess::StartWorker(const std::string& coordinators) {
  MUSTER_ASSIGN_OR_RETURN(std::vector<HostPort> list,
                          HostPort::ParseList(coordinators));
  return worker_->Start(std::move(list));
}

absl::StatusOr<int> ServerProcess::Serve() {
  if (coordinator_ != nullptr)
    PrintLine("coordinator listening on " +
              coordinator_->options().listen.ToString());
  if (worker_ != nullptr) {
    const WorkerOptions& options = worker_->options();
    PrintLine(absl::StrCat(
        "worker ", options.name, " listening on ",
        options.listen.has_value() ? options.listen->ToString() + ", " : "",
        "socket ", options.socket, ", peer port ",
        options.peer_listen.ToString()));
  }
  if (http_.has_value()) {
    const char* scheme =
        authenticator_.tls() == nullptr ? "http://" : "https://";
    PrintLine(coordinator_ != nullptr
                  ? absl::StrCat("dashboard at ", scheme,
                                 coordinator_->options().http->ToString(), "/")
                  : absl::StrCat("metrics at ", scheme,
                                 worker_->options().http->ToString(),
                                 "/metrics"));
  }
  lifeline_.Watch(
      [this] {
        return coordinator_ != nullptr &&
               coordinator_->attached_workers() > (worker_ != nullptr ? 1 : 0);
      },
      StopServing);
  int received = 0;
  sigwait(&stop_signals_, &received);
  lifeline_.StopWatching();
  if (worker_ != nullptr) worker_->Stop();
  coordinator_.reset();
  worker_.reset();
  return ExitCode(failure_);
}

}  // namespace muster
