#include "server/coordinator/state/ledger/work_records.h"

#include "core/base/proto_time.h"

namespace muster {
namespace {

int64_t Cost(const v1::WorkRecord& work) {
  return kEntryOverhead + static_cast<int64_t>(work.ByteSizeLong());
}

}  // namespace

WorkRecords::Key WorkRecords::KeyOf(const v1::WorkRecord& work) {
  return {work.generation_id(), work.rank(),
          work.transfer() ? ~work.sequence_number() : work.sequence_number()};
}

const v1::WorkRecord* WorkRecords::Find(const Key& key) const {
  const auto found = revision_of_.find(key);
  return found == revision_of_.end() ? nullptr : &works_.at(found->second);
}

const v1::WorkRecord* WorkRecords::LastOf(const std::string& top_group,
                                          int top_rank) const {
  const auto found = last_.find({top_group, top_rank});
  return found == last_.end() ? nullptr : Find(found->second);
}

void WorkRecords::Put(const v1::WorkRecord& work, const std::string& top_group,
                      int64_t& revision) {
  Key key = KeyOf(work);
  if (const v1::WorkRecord* known = Find(key)) {
    if (known->state() >= work.state()) return;
    Drop(key);
  }
  // A rank's times are comparable while it stays on one worker, because they
  // come from one clock.
  const v1::WorkRecord* last = LastOf(top_group, work.top_rank());
  v1::WorkRecord& kept = works_[++revision] = work;
  kept.set_revision(revision);
  revision_of_[key] = revision;
  bytes_ += Cost(kept);
  const v1::WorkRecord* earlier = &kept;
  if (last == nullptr || last->worker() != work.worker() ||
      FromProto(last->submit_time()) <= FromProto(work.submit_time())) {
    last_[{top_group, work.top_rank()}] = std::move(key);
    earlier = last;
  }
  if (earlier != nullptr && earlier->state() == v1::WorkRecord::STATE_SUCCEEDED)
    expendable_.insert(earlier->revision());
}

void WorkRecords::Drop(const Key& key) {
  const auto revision = revision_of_.extract(key);
  if (!revision) return;
  expendable_.erase(revision.mapped());
  bytes_ -= Cost(works_.extract(revision.mapped()).mapped());
}

void WorkRecords::Trim(int64_t bytes) {
  while (!works_.empty() && bytes_ > bytes) {
    Drop(KeyOf(2 * expendable_.size() >= works_.size()
                   ? works_.at(*expendable_.begin())
                   : works_.begin()->second));
  }
  if (last_.size() > 2 * works_.size())
    absl::erase_if(last_, [&](const auto& entry) {
      return Find(entry.second) == nullptr;
    });
}

}  // namespace muster
