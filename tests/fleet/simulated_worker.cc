#include "tests/fleet/simulated_worker.h"

#include <iostream>
#include <thread>

#include "absl/base/call_once.h"
#include "absl/strings/str_cat.h"
#include "core/base/secret.h"
#include "core/transport/handshake.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "rpc/rpc.h"

namespace muster {
namespace {

// Only an assignment can be longer than this.
constexpr size_t kLongBytes = 4096;

v1::AttachResponse Parse(grpc::ByteBuffer& bytes) {
  v1::AttachResponse message;
  if (!grpc::SerializationTraits<v1::AttachResponse>::Deserialize(&bytes,
                                                                  &message)
           .ok())
    std::abort();
  return message;
}

}  // namespace

SimulatedWorker::SimulatedWorker(const std::string& coordinator, int index,
                                 int workers, int ranks)
    : index_(index),
      name_(absl::StrCat("node-", index)),
      first_rank_(index * ranks / workers),
      end_rank_((index + 1) * ranks / workers),
      ranks_(ranks),
      channel_(Dial(coordinator)),
      stream_(grpc::internal::ClientReaderWriterFactory<v1::AttachRequest,
                                                        grpc::ByteBuffer>::
                  Create(channel_.get(),
                         {"/muster.v1.Workers/Attach",
                          grpc::internal::RpcMethod::BIDI_STREAMING},
                         &context_)) {}

void SimulatedWorker::Attach() {
  v1::AttachRequest message;
  message.mutable_hello()->set_peer_version(kPeerVersion);
  v1::Peer& peer = *message.mutable_hello()->mutable_peer();
  peer.set_name(name_);
  peer.set_incarnation(RandomId());
  // Nothing connects to these addresses.
  peer.set_address("127.100.100.1:7402");
  peer.set_grpc_address("127.100.100.1:7401");
  Send(message);
  std::thread(&SimulatedWorker::Read, this).detach();
}

void SimulatedWorker::Join() {
  for (int rank = first_rank_; rank < end_rank_; ++rank) {
    v1::AttachRequest message;
    v1::JoinGroupRequest& join = *message.mutable_join();
    join.set_job("fleet");
    join.set_group("train");
    join.set_rank(rank);
    join.set_size(ranks_);
    join.set_member_id(RandomId());
    join.mutable_lineage()->set_id(RandomId());
    join.mutable_process()->set_host(name_);
    join.mutable_process()->set_pid(4000 + rank - first_rank_);
    Send(message);
  }
}

void SimulatedWorker::Send(const v1::AttachRequest& message) {
  absl::MutexLock lock(&mutex_);
  stream_->Write(message);
}

void SimulatedWorker::Read() {
  for (grpc::ByteBuffer bytes; stream_->Read(&bytes); bytes.Clear()) {
    if (bytes.Length() > kLongBytes) {
      static const auto* const table = new v1::AttachResponse(Parse(bytes));
      bytes.Clear();
      OnAssignment(table->assignment());
      continue;
    }
    const v1::AttachResponse message = Parse(bytes);
    if (message.has_welcome()) welcome_ = true;
    if (message.has_assignment()) OnAssignment(message.assignment());
    if (message.has_status_request()) OnStatusRequest(message.status_request());
    if (message.has_stack_query()) {
      v1::AttachRequest answer;
      answer.mutable_stack_reply()->set_id(message.stack_query().id());
      *answer.mutable_stack_reply()->add_stacks()->mutable_ranks() =
          message.stack_query().ranks();
      Send(answer);
    }
    if (message.has_refused_join() || message.has_fault()) {
      std::cerr << message.DebugString();
      break;
    }
  }
  std::cerr << name_ << " has lost its stream or its group\n";
  std::_Exit(1);
}

}  // namespace muster
