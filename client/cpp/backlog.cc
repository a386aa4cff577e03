#include "client/cpp/backlog.h"

#include <algorithm>

#include "core/base/clock.h"
#include "core/base/status.h"

namespace muster {

PendingWork::PendingWork(Identity identity, Call bound_call,
                         TensorList operands)
    : WorkState(std::move(identity)),
      PlacedCall{std::move(bound_call), std::move(operands)},
      id(IdOf(this->identity().sequence_number, call.is_transfer())),
      bytes(call.bytes()),
      start(Now()) {}

absl::Status PendingWork::AddOutput(const Operand& model) {
  MUSTER_ASSIGN_OR_RETURN(tensors.emplace_back(),
                          AllocateHeap(model.dtype, model.shape));
  return absl::OkStatus();
}

TensorList PendingWork::Outputs() const {
  TensorList outputs;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (i >= call.operands.size() || Writes(call.operands[i].access))
      outputs.push_back(tensors[i]);
  }
  return outputs;
}

void Backlog::Add(std::shared_ptr<PendingWork> work) {
  if (!work->call.is_transfer()) return collectives_.push_back(std::move(work));
  unsent_transfers_.push_back(work.get());
  transfers_[unsent_transfers_.back()->id] = std::move(work);
}

bool Backlog::IsBeingWritten(const Tensor& tensor) const {
  if (being_written_.empty() || tensor.count() == 0) return false;
  const auto [begin, end] = tensor.extent();
  const auto after = being_written_.lower_bound(end);
  return after != being_written_.begin() && std::prev(after)->second > begin;
}

PendingWork* Backlog::NextCollective() const {
  if (sent_ == collectives_.size()) return nullptr;
  PendingWork* next = collectives_[sent_].get();
  return std::any_of(
             next->tensors.begin(), next->tensors.end(),
             [&](const Tensor& tensor) { return IsBeingWritten(tensor); })
             ? nullptr
             : next;
}

void Backlog::MarkSent(PendingWork& work) {
  if (work.call.is_transfer()) return unsent_transfers_.pop_front();
  ++sent_;
  bytes_sent_ += work.bytes;
  absl::InlinedVector<PendingWork::Range, 1> ranges;
  for (size_t i = 0; i < work.tensors.size(); ++i) {
    if (Writes(work.call.operands[i].access) && work.tensors[i].count() > 0)
      ranges.push_back(work.tensors[i].extent());
  }
  std::sort(ranges.begin(), ranges.end());
  for (const PendingWork::Range& range : ranges) {
    if (work.ranges.empty() || work.ranges.back().second < range.first)
      work.ranges.push_back(range);
    work.ranges.back().second =
        std::max(work.ranges.back().second, range.second);
  }
  being_written_.insert(work.ranges.begin(), work.ranges.end());
}

PendingWork* Backlog::FindSent(uint64_t id) const {
  if (sent_ > 0 && collectives_.front()->id == id)
    return collectives_.front().get();
  const auto transfer = transfers_.find(id);
  return transfer != transfers_.end() && (unsent_transfers_.empty() ||
                                          id < unsent_transfers_.front()->id)
             ? transfer->second.get()
             : nullptr;
}

std::shared_ptr<PendingWork> Backlog::Remove(const PendingWork& work) {
  if (work.call.is_transfer())
    return std::move(transfers_.extract(work.id).mapped());
  for (const PendingWork::Range& range : work.ranges)
    being_written_.erase(range.first);
  --sent_;
  bytes_sent_ -= work.bytes;
  std::shared_ptr<PendingWork> removed = std::move(collectives_.front());
  collectives_.pop_front();
  return removed;
}

std::vector<std::shared_ptr<PendingWork>> Backlog::RemoveAll() {
  std::vector<std::shared_ptr<PendingWork>> all(collectives_.begin(),
                                                collectives_.end());
  for (auto& [id, work] : std::exchange(transfers_, {}))
    all.push_back(std::move(work));
  collectives_.clear();
  unsent_transfers_.clear();
  being_written_.clear();
  sent_ = 0;
  bytes_sent_ = 0;
  return all;
}

std::optional<Backlog::Overdue> Backlog::FindOverdue(
    absl::Duration group_timeout) const {
  const absl::Time now = Now();
  std::optional<Overdue> overdue;
  const auto look_at = [&](const PendingWork& work) {
    const std::optional<absl::Duration>& own = work.call.timeout;
    if (work.start + own.value_or(group_timeout) > now) return;
    if (!overdue.has_value()) overdue.emplace();
    if (own.has_value() && !work.call.is_transfer())
      overdue = {work.identity().sequence_number, *own};
  };
  for (const auto& work : collectives_) look_at(*work);
  for (const auto& [id, work] : transfers_) look_at(*work);
  return overdue;
}

}  // namespace muster
