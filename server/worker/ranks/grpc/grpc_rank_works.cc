#include "server/worker/ranks/grpc/grpc_rank_works.h"

#include "absl/strings/str_cat.h"
#include "core/shm/channel.h"
#include "core/work/fault.h"

namespace muster {
namespace {

// Limits on what is kept after it has been read: the number of works, and the
// total size of their outputs.
constexpr size_t kKeptWorks = 1024;
constexpr int64_t kKeptBytes = int64_t{16} << 20;

}  // namespace

v1::Work GrpcRankWork::ToProto(int64_t limit) const {
  v1::Work work = record;
  if (!error.ok()) *work.mutable_error() = ToRefusal(error);
  WriteOutputs(outputs, outputs_as_bytes, limit, work);
  if (outputs_dropped) work.set_outputs_omitted(true);
  return work;
}

absl::StatusOr<GrpcRankWork*> GrpcRankWorks::Add(
    const HeldCall& call, const std::string& request_id) {
  if (by_id_.size() - read_.size() >= kMaxWorksInFlight)
    return absl::ResourceExhaustedError(absl::StrCat(
        kMaxWorksInFlight, " works are pending or unread already"));
  const int64_t id = ++last_id_;
  GrpcRankWork& work = by_id_[id] = {.outputs_as_bytes = call.outputs_as_bytes,
                                     .request_id = request_id,
                                     .charge = call.charge};
  if (!request_id.empty()) by_request_id_[request_id] = id;
  work.record.set_id(id);
  work.record.set_operator_(call.call.op->name);
  work.record.set_sequence_number(
      submitted_[call.call.is_transfer() ? 1 : 0]++);
  work.record.set_state(v1::Work::STATE_PENDING);
  return &work;
}

absl::StatusOr<GrpcRankWork*> GrpcRankWorks::Find(int64_t id) {
  if (const auto entry = by_id_.find(id); entry != by_id_.end())
    return &entry->second;
  return absl::NotFoundError(
      absl::StrCat("the member has no work ", id,
                   id >= 1 && id <= last_id_ ? " any more" : ""));
}

std::optional<int64_t> GrpcRankWorks::FindRequest(
    const std::string& request_id) const {
  const auto entry = by_request_id_.find(request_id);
  return entry == by_request_id_.end() ? std::nullopt
                                       : std::optional(entry->second);
}

void GrpcRankWorks::MarkRead(int64_t id) {
  const auto entry = by_id_.find(id);
  if (entry == by_id_.end() || entry->second.pending() ||
      std::exchange(entry->second.read, true))
    return;
  int64_t bytes = 0;
  for (const Tensor& output : entry->second.outputs) bytes += output.bytes();
  read_.push_back(id);
  kept_.emplace_back(id, bytes);
  for (kept_bytes_ += bytes;
       kept_bytes_ > kKeptBytes || kept_.size() > kKeptWorks;
       kept_.pop_front()) {
    GrpcRankWork& work = by_id_.at(kept_.front().first);
    work.outputs_dropped = !work.outputs.empty();
    work.outputs.clear();
    kept_bytes_ -= kept_.front().second;
  }
  for (; read_.size() > kKeptWorks; read_.pop_front())
    by_request_id_.erase(by_id_.extract(read_.front()).mapped().request_id);
}

}  // namespace muster
