#include "server/coordinator/services/worker_messages.h"

namespace muster {

grpc::ByteBuffer WorkerMessages::Serialize(
    const std::shared_ptr<const v1::AttachResponse>& message,
    const std::string& incarnation) {
  if (!message->has_assignment()) {
    const grpc::Slice whole(message->SerializeAsString());
    return {&whole, 1};
  }
  absl::MutexLock lock(&mutex_);
  if (parts_.size() > sweep_at_) {
    std::erase_if(parts_,
                  [](const auto& entry) { return entry.first.expired(); });
    sweep_at_ = 2 * parts_.size();
  }
  Parts& parts = parts_.try_emplace(message, *message).first->second;
  // Protobuf parses concatenated messages as one merged message.
  const grpc::Slice slices[] = {parts.table,
                                grpc::Slice(parts.own[incarnation])};
  return {slices, std::size(slices)};
}

WorkerMessages::Parts::Parts(v1::AttachResponse message) {
  v1::Generation& generation =
      *message.mutable_assignment()->mutable_group()->mutable_generation();
  for (v1::Member& member : *generation.mutable_members()) {
    v1::AttachResponse id;
    id.mutable_assignment()->add_member_ids(member.id());
    id.AppendToString(&own[generation.peers(member.peer()).incarnation()]);
    member.clear_id();
    member.clear_lineage();
  }
  table = grpc::Slice(message.SerializeAsString());
}

}  // namespace muster
