#ifndef MUSTER_SERVER_COORDINATOR_STATE_LEDGER_CALL_DIGESTS_H_
#define MUSTER_SERVER_COORDINATOR_STATE_LEDGER_CALL_DIGESTS_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "core/diagnosis/model/job_snapshot.h"

namespace muster {

// Compares the collectives of a job's watched ranks, position by position.
//
// It keeps the first digest that is reported for a position until all ranks
// have reported that position or a later one. So its size follows how far the
// ranks are apart, and not how long the job runs.
class CallDigests {
 public:
  // Returns whether the report has changed dispute().
  bool Compare(const v1::Report& report, absl::Time now);
  // The earliest known difference in the first group that had one.
  const std::optional<OpenDispute>& dispute() const { return dispute_; }
  void DropDispute() { dispute_.reset(); }
  int64_t bytes() const {
    return entries_ * static_cast<int64_t>(sizeof(Entry)) +
           768 * std::ssize(windows_);
  }

 private:
  struct Entry {
    uint32_t digest = 0;
    // The first rank that reported this position, and how many have.
    int rank = 0;
    int ranks = 0;
  };
  struct Window {
    int64_t first = 0;
    std::deque<Entry> entries;
  };

  // Returns null for a position that is no longer kept.
  Entry* EntryAt(Window& window, int64_t position);
  void DropBefore(Window& window, int64_t position);

  std::string top_generation_id_;
  absl::Time top_start_ = absl::InfinitePast();
  // By generation id.
  absl::flat_hash_map<std::string, Window> windows_;
  int64_t entries_ = 0;
  std::optional<OpenDispute> dispute_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_LEDGER_CALL_DIGESTS_H_
