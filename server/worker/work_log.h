#ifndef MUSTER_SERVER_WORKER_WORK_LOG_H_
#define MUSTER_SERVER_WORKER_WORK_LOG_H_

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "muster/v1/workers.pb.h"
#include "server/worker/work_queue.h"

namespace muster {

// What a worker has to tell the ledger about one generation. Noting a work
// makes no proto and formats no text; that is left for the works that get
// reported.
//
// Totals are exact. Detail is for bursts of up to 4,096 works and then 256 a
// report, the latest first, which bounds the ledger's cost at any rate of
// works.
class WorkLog {
 public:
  static constexpr absl::Duration kReportInterval = absl::Milliseconds(100);

  // How many collectives are kept after their report, and how many pending or
  // failed works of a rank a report shows.
  static constexpr size_t kFewWorks = 16;

  WorkLog(const v1::Group& group, std::string worker,
          std::vector<int> local_ranks);

  // Takes what it needs out of a work that has ended.
  void Note(size_t local, int64_t sequence_number, Submission&& work,
            absl::Time end, bool succeeded);

  // The news since the last report, and the first works of `pending`. `fault`
  // is what the failed works failed with.
  v1::Report MakeReport(const WorkQueue& pending, bool head_is_running,
                        const v1::Fault* fault, absl::Time now);

  void AddPending(size_t local, int64_t sequence_number, const Submission& work,
                  bool running, v1::Report& report) const;

  // Makes the next report repeat the latest works, for a ledger that is new.
  void Rewind() { unsent_ = entries_.size(); }

 private:
  struct Entry {
    size_t local;
    int64_t sequence_number;
    Signature signature;
    CallContext context;
    int64_t bytes;
    absl::Time start;
    absl::Duration duration;
    v1::WorkRecord::State state;
  };
  struct Totals {
    int64_t succeeded = 0;
    int64_t failed = 0;
    int64_t bytes = 0;
    absl::Duration duration;
  };

  v1::WorkRecord ToRecord(const Entry& entry) const;

  const v1::Group& group_;
  const std::string worker_;
  const std::vector<int> local_ranks_;
  std::deque<Entry> entries_;
  // How many of the last entries no report has had, and may be that many.
  size_t unsent_ = 0;
  size_t allowance_;
  size_t failures_ = 0;
  absl::Time last_report_;
  absl::flat_hash_map<const Operator*, Totals> totals_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_WORK_LOG_H_
