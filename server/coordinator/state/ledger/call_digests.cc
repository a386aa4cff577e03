#include "server/coordinator/state/ledger/call_digests.h"

#include <algorithm>

#include "core/base/proto_time.h"

namespace muster {

namespace {

// How far apart the ranks of a job's groups may be in total.
constexpr int64_t kMaxEntries = 1 << 20;
constexpr int64_t kMaxGap = 64;
constexpr int64_t kMaxPosition = int64_t{1} << 60;

}  // namespace

void CallDigests::DropBefore(Window& window, int64_t position) {
  const int64_t count =
      std::min(position - window.first, std::ssize(window.entries));
  window.entries.erase(window.entries.begin(), window.entries.begin() + count);
  entries_ -= count;
  window.first = position;
}

CallDigests::Entry* CallDigests::EntryAt(Window& window, int64_t position) {
  if (position < window.first) return nullptr;
  // A rank has skipped ahead, because its log has overflowed.
  if (position - window.first - std::ssize(window.entries) > kMaxGap)
    DropBefore(window, position);
  const int64_t room =
      std::max<int64_t>(1, kMaxEntries - entries_ + std::ssize(window.entries));
  if (position - window.first >= room) DropBefore(window, position - room + 1);
  if (const int64_t more =
          position - window.first + 1 - std::ssize(window.entries);
      more > 0) {
    window.entries.resize(window.entries.size() + more);
    entries_ += more;
  }
  return &window.entries[position - window.first];
}

bool CallDigests::Compare(const v1::Report& report, absl::Time now) {
  if (report.top().generation_id() != top_generation_id_) {
    const absl::Time start = now - FromProto(report.age());
    if (start < top_start_) return false;
    *this = CallDigests();
    top_generation_id_ = report.top().generation_id();
    top_start_ = start;
  }
  const v1::WatchedCalls& calls = report.watched();
  Window& window = windows_[report.generation_id()];
  bool changed = false;
  for (const v1::WatchedCalls::Run& run : calls.runs()) {
    for (int i = 0;
         i < run.digests_size() && run.first_sequence_number() < kMaxPosition;
         ++i) {
      const int64_t position = run.first_sequence_number() + i;
      Entry* entry = EntryAt(window, position);
      if (entry == nullptr) continue;
      if (entry->ranks == 0) *entry = {run.digests(i), calls.rank()};
      if (entry->digest != run.digests(i) &&
          (!dispute_.has_value() ||
           (dispute_->dispute.generation_id() == report.generation_id() &&
            dispute_->dispute.sequence_number() > position))) {
        v1::Dispute& dispute =
            dispute_.emplace(OpenDispute{.since = now}).dispute;
        dispute.set_generation_id(report.generation_id());
        dispute.set_sequence_number(position);
        dispute.add_ranks(entry->rank);
        dispute.add_ranks(calls.rank());
        changed = true;
      }
      if (++entry->ranks >= calls.group_size())
        DropBefore(window, position + 1);
    }
  }
  return changed;
}

}  // namespace muster
