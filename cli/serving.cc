#include "cli/serving.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>
#include <vector>

#include "cli/output.h"
#include "core/base/log.h"
#include "core/base/status.h"

namespace muster {
namespace {

constexpr int64_t kMaxCount = 1'000'000'000;

// In the order of LogLevel.
const std::vector<std::string>& LogLevels() {
  static const auto* const levels =
      new std::vector<std::string>{"debug", "info", "warning", "error"};
  return *levels;
}

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

}  // namespace

void ServerFlags::AddTo(Command command) {
  token.AddTo(command);
  AddTlsFlags(command, tls);
  command.Add("--tls-mutual", mutual_tls,
              "Let in only clients with a certificate of that CA");
  command.Add("--insecure", insecure, "Listen beyond loopback without a token");
  command.Add("--log-level", log_level, "The least that is logged")
      .OneOf(LogLevels());
  command.Add("--log-format", log_format, "How it is logged")
      .OneOf({"text", "json"});
  command
      .Add("--http", http,
           "Serve Prometheus metrics here, and on a coordinator the dashboard")
      .As("HOST:PORT");
  command
      .Add("--lifeline", lifeline,
           "Stop once nobody has this FIFO open for writing, and no other "
           "worker is attached; then remove it")
      .As("PATH");
}

void CoordinatorFlags::AddTo(Command command) {
  command
      .Add("--listen", listen,
           "The coordinator's gRPC address; port 0 picks one")
      .As("HOST:PORT");
  command
      .Add("--data", data,
           "Keep keys and groups in this folder, not only in memory")
      .As("DIR");
  command.Add("--lease", policy.lease,
              "How long a worker may be silent before its ranks count as lost");
  command.Add("--stall-time", policy.stall_time,
              "How long a job may be stuck before the log says why");
  command.Add(
      "--keep-jobs", policy.keep_jobs,
      "How long a job's keys and groups stay after its last use; inf for ever");
  command
      .Add("--job-keys", policy.job_keys,
           "The most keys and queued values of one job")
      .Between(1, kMaxCount);
  command.AddSize("--job-bytes", policy.job_bytes,
                  "The most that one job may store");
  command.Add("--job-groups", policy.job_groups, "The most groups of one job")
      .Between(1, kMaxCount);
}

void WorkerFlags::AddTo(Command command) {
  command.Add("--socket", socket, "The Unix socket to which ranks attach")
      .As("PATH")
      .OrEnv("MUSTER_WORKER")
      .Required();
  command
      .Add("--peer-listen", peer_listen,
           "The address for other workers; 0.0.0.0 or [::] for other hosts")
      .As("HOST:PORT");
  command
      .Add("--name", name,
           "The worker's unique name; by default its host and peer port")
      .As("NAME");
  command.AddSize(
      "--tensor-memory", tensor_memory,
      "The most that it holds of tensors that are not in ranks' memory, half "
      "of it for one job; by default half of its memory");
  command
      .Add("--job-ranks", job_limits.ranks,
           "The most ranks of one job here, counted once for each group")
      .Between(1, kMaxCount);
  command
      .Add("--job-works", job_limits.works,
           "The most works in flight of one job here")
      .Between(1, kMaxCount);
  command.AddSize("--job-shared-memory", job_limits.shared_memory,
                  "The most that it maps of one job's shared buffers; by "
                  "default the host's memory");
  command.Add("--drain-time", drain_time,
              "How long running collectives may take after SIGTERM");
  command.Add("--no-ledger", no_ledger, "").Hidden();
}

absl::Status ServerProcess::Prepare(const ServerFlags& flags) {
  MUSTER_ASSIGN_OR_RETURN(std::string token, flags.token.Read());
  MUSTER_ASSIGN_OR_RETURN(
      gate_, Gate::Make({std::move(token), flags.tls, flags.mutual_tls,
                         flags.insecure}));
  if (!flags.lifeline.empty())
    MUSTER_RETURN_IF_ERROR(lifeline_.Open(flags.lifeline));
  SetLogLevel(static_cast<LogLevel>(
      std::find(LogLevels().begin(), LogLevels().end(), flags.log_level) -
      LogLevels().begin()));
  if (flags.log_format == "json") LogAsJson();
  if (!flags.http.empty()) {
    MUSTER_ASSIGN_OR_RETURN(http_, HostPort::Parse(flags.http));
  }
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // Neither a closed log nor a limit on file sizes may end a server.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  return absl::OkStatus();
}

std::function<void(const absl::Status&)> ServerProcess::Failure() {
  return [this](const absl::Status& failure) {
    failure_ = failure;
    kill(getpid(), SIGTERM);
  };
}

absl::Status ServerProcess::StartCoordinator(const CoordinatorFlags& flags) {
  MUSTER_ASSIGN_OR_RETURN(HostPort listen, HostPort::Parse(flags.listen));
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
  CoordinatorOptions options = {std::move(listen), flags.data, gate_,
                                flags.policy};
  MUSTER_ASSIGN_OR_RETURN(options.etcd, flags.etcd.Read());
  if (options.etcd.has_value() && !flags.data.empty())
    return Invalid("give --data or --etcd, not both");
  options.advertise = flags.etcd.advertise;
  options.on_failure = Failure();
  options.http = http_;
  if (worker_ != nullptr) {
    options.more_services = {worker_->MakeService()};
    options.more_metrics = [this] { return worker_->Measure(); };
  }
  MUSTER_ASSIGN_OR_RETURN(coordinator_, Coordinator::Start(std::move(options)));
  return absl::OkStatus();
}

absl::Status ServerProcess::MakeWorker(const WorkerFlags& flags,
                                       const std::string& listen) {
  WorkerOptions options = {.socket = flags.socket,
                           .name = flags.name,
                           .gate = gate_,
                           .tensor_memory = flags.tensor_memory,
                           .job_limits = flags.job_limits,
                           .keeps_ledger = !flags.no_ledger,
                           .drain_time = flags.drain_time};

  MUSTER_ASSIGN_OR_RETURN(options.peer_listen,
                          HostPort::Parse(flags.peer_listen));
  if (!listen.empty()) {
    MUSTER_ASSIGN_OR_RETURN(options.listen, HostPort::Parse(listen));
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
    const char* scheme = gate_.tls() == nullptr ? "http://" : "https://";
    PrintLine(coordinator_ != nullptr
                  ? absl::StrCat("dashboard at ", scheme,
                                 coordinator_->options().http->ToString(), "/")
                  : absl::StrCat("metrics at ", scheme,
                                 worker_->options().http->ToString(),
                                 "/metrics"));
  }
  const sigset_t signals = StopSignals();
  lifeline_.Watch(
      [this] {
        return coordinator_ != nullptr &&
               coordinator_->attached_workers() > (worker_ != nullptr ? 1 : 0);
      },
      [] { kill(getpid(), SIGTERM); });
  int received = 0;
  sigwait(&signals, &received);
  lifeline_.StopWatching();
  if (worker_ != nullptr) worker_->Stop();
  coordinator_.reset();
  worker_.reset();
  return ExitCode(failure_);
}

}  // namespace muster
