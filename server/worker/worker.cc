#include "server/worker/worker.h"

#include <sys/stat.h>

#include <future>
#include <utility>

#include "core/base/process.h"
#include "core/base/secret.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/shm/packet_socket.h"
#include "server/serving/file_lock.h"
#include "server/serving/rpc_server.h"
#include "server/worker/ranks/grpc/collectives_service.h"
#include "server/worker/worker_loop.h"

namespace muster {

namespace {

int64_t DefaultTensorMemory() {
  return std::min<int64_t>(MemoryHeadroom(),
                           sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) /
         2;
}

}  // namespace

Worker::Worker(WorkerOptions options)
    : options_(std::move(options)),
      gateway_(std::make_shared<GrpcRankGateway>(
          MemoryBudget(options_.tensor_memory > 0 ? options_.tensor_memory
                                                  : DefaultTensorMemory()))) {}

NamedService Worker::MakeService() const {
  return MakeCollectivesService(gateway_, options_.authenticator);
}

absl::Status Worker::Start(std::vector<HostPort> coordinators) {
  MUSTER_RETURN_IF_ERROR(
      options_.authenticator.MayListenOn(options_.peer_listen));
  MUSTER_ASSIGN_OR_RETURN(const std::vector<Address> candidates,
                          Address::Resolve(options_.peer_listen));
  MUSTER_ASSIGN_OR_RETURN(Fd peer_listener, candidates.front().Listen());
  MUSTER_ASSIGN_OR_RETURN(const Address bound,
                          Address::OfSocket(peer_listener));
  options_.peer_listen = bound.ToHostPort();
  if (options_.name.empty())
    options_.name = absl::StrCat(HostName(), ":", options_.peer_listen.port);
  MUSTER_RETURN_IF_ERROR(CheckName("the worker's name", options_.name));

  if (options_.listen.has_value()) {
    MUSTER_ASSIGN_OR_RETURN(
        server_, RpcServer::Start(*options_.listen, options_.authenticator,
                                  {MakeService()}));
    options_.listen = server_->address();
  }

  if (!IsAbstract(options_.socket)) {
    MUSTER_ASSIGN_OR_RETURN(socket_lock_,
                            LockFile(options_.socket + ".lock",
                                     "the socket " + Quoted(options_.socket)));
  }
  MUSTER_ASSIGN_OR_RETURN(Fd rank_listener, ListenForRanks(options_.socket));
  // If a token protects the socket, ranks may run as other users.
  if (socket_lock_.valid() && !options_.authenticator.token().empty())
    chmod(options_.socket.c_str(), 0666);

  CoordinatorLink::Options link = {
      .coordinators = std::move(coordinators),
      .token = options_.authenticator.token(),
      // If the coordinator runs in this process, the worker reaches it at its
      // listen address, which may not match the name in its certificate.
      .dial = {.tls = options_.authenticator.tls_files(),
               .checks_name = options_.listen.has_value()},
      .on_refused = options_.on_refused};
  link.self.set_name(options_.name);
  if (options_.listen.has_value())
    link.self.set_grpc_address(options_.listen->ToString());
  link.self.set_incarnation(RandomId());
  link.self.set_address(options_.peer_listen.ToString());
  worker_loop_ = std::make_unique<WorkerLoop>(
      loop_, options_.authenticator, *gateway_, options_.job_limits,
      options_.keeps_ledger, std::move(rank_listener), std::move(peer_listener),
      std::move(link));
  thread_ = std::thread(&EventLoop::Run, &loop_);
  if (options_.http.has_value()) {
    MUSTER_ASSIGN_OR_RETURN(
        http_, HttpServer::Start(*options_.http, options_.authenticator,
                                 [this] { return worker_loop_->attached(); },
                                 {MetricsRoute([this] { return Measure(); })}));
    options_.http = http_->address();
  }
  return absl::OkStatus();
}

Metrics Worker::Measure() {
  std::promise<Metrics> metrics;
  std::future<Metrics> measured = metrics.get_future();
  loop_.Post([this, metrics = std::move(metrics)]() mutable {
    metrics.set_value(worker_loop_->Measure());
  });
  // A loop that has stopped never answers.
  return measured.wait_for(std::chrono::seconds(1)) == std::future_status::ready
             ? measured.get()
             : Metrics();
}

Worker::~Worker() {
  Stop();
  http_.reset();
}

void Worker::Stop() {
  if (thread_.joinable()) {
    if (socket_lock_.valid()) unlink(options_.socket.c_str());
    loop_.Post([this] { worker_loop_->Stop(options_.drain_time); });
    thread_.join();
  }
  if (socket_lock_.valid()) unlink((options_.socket + ".lock").c_str());
  socket_lock_ = Fd();
}

}  // namespace muster
