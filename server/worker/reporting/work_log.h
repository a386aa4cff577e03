#ifndef MUSTER_SERVER_WORKER_REPORTING_WORK_LOG_H_
#define MUSTER_SERVER_WORKER_REPORTING_WORK_LOG_H_

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "core/dispatch/submission.h"
#include "core/ops/layout.h"
#include "muster/v1/workers.pb.h"
#include "server/worker/collectives/work_queue.h"

namespace muster {

// What a worker has to tell the ledger about one generation. Noting a work
// makes no proto and formats no text; that is left for the works that get
// reported.
//
// Totals are exact. Detail is for bursts of up to 4,096 works and then 128 a
// report, or 16 while more than a burst come in each. That bounds the ledger's
// cost at any rate of works. Past that it is for every second, fourth,
// eighth... sequence number, so that all workers keep the same collectives, and
// for failures and the last work of each rank. Where reports are n times as
// rare as in a small cluster, each also has an nth of the detail.
class WorkLog {
 public:
  // How many works of a rank are kept after their report, and how many that are
  // pending or have failed a report shows.
  static constexpr size_t kFewWorks = 16;

  // When a work's turn came, which may be before it was submitted, when it
  // started to run, and when it ended. In nanoseconds, since each operation on
  // an absl::Time is a call into its library.
  struct Times {
    static Times Of(absl::Time turn, absl::Time start, absl::Time end) {
      return {absl::ToUnixNanos(turn), absl::ToUnixNanos(start),
              absl::ToUnixNanos(end)};
    }

    int64_t turn;
    int64_t start;
    int64_t end;
  };

  // The first two must outlive the log. One that is not `enabled` notes
  // nothing.
  WorkLog(const v1::Group& group, const Layout& layout, std::string worker,
          absl::Duration report_interval, bool enabled);

  absl::Duration report_interval() const { return report_interval_; }

  // Takes a work that has ended, and lets go of its memory at once.
  void Note(size_t local, int64_t sequence_number,
            std::unique_ptr<Submission> work, const Times& times,
            bool succeeded);
  // Whether a routine report should leave out the pending works, and so be
  // followed by another. In a large cluster they would be most of the reports
  // of ranks that get on.
  bool PutsOffPending() const {
    return thinning_ > 1 && works_since_report_ > 0;
  }
  // The news since the last report, and the first works of `pending`, if any.
  // `fault` is what the failed works failed with.
  v1::Report MakeReport(const WorkQueue* pending, bool head_is_running,
                        const v1::Fault* fault, absl::Time now);
  void AddPending(size_t local, int64_t sequence_number, const Submission& work,
                  bool running, v1::Report& report) const;
  // Makes the next report repeat the latest works, for a ledger that is new.
  void Rewind();
  // By operator.
  std::vector<v1::WorkTotals> Totals() const;

 private:
  struct Outcome {
    size_t local;
    int64_t sequence_number;
    int64_t bytes;
    int64_t submitted;
    Times times;
    v1::WorkRecord::State state;
  };
  struct Entry {
    Outcome outcome;
    Signature signature;
    CallContext context;
  };
  // Of the works that succeeded.
  struct Sums {
    int64_t works = 0;
    int64_t bytes = 0;
    int64_t queued = 0;
    int64_t waited = 0;
    int64_t ran = 0;
  };
  struct OfOperator {
    const Operator* op;
    int64_t failed = 0;
    Sums all;
    // `all` at the last report.
    Sums reported;
    v1::Rate rate_stats;
  };
  struct OfRank {
    // Its last work, unless that has been reported.
    std::unique_ptr<Submission> last;
    Outcome outcome;
    // Since the last report.
    int64_t works = 0;
    int64_t waited = 0;
    v1::RateStats::OfRank rate_stats;
  };

  bool IsSampled(const Outcome& outcome) const {
    return (outcome.sequence_number & (stride_ - 1)) == 0 ||
           outcome.state == v1::WorkRecord::STATE_FAILED;
  }
  void KeepLast(OfRank& rank);
  void Thin(size_t limit);
  v1::WorkRecord ToRecord(const Entry& entry) const;
  void AddRateStats(absl::Duration since_last, v1::RateStats& rate_stats);

  const v1::Group& group_;
  const Layout& layout_;
  const std::string worker_;
  const absl::Duration report_interval_;
  // What divides the detail.
  const size_t thinning_;
  const bool enabled_;
  const absl::Time start_;
  absl::Time last_report_;
  std::vector<OfRank> ranks_;
  std::vector<OfOperator> operators_;
  std::vector<Entry> unsent_;
  std::deque<Entry> sent_;
  // How many may be unsent before `stride_` doubles.
  size_t allowance_;
  int64_t stride_ = 1;
  size_t works_since_report_ = 0;
  size_t failures_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_REPORTING_WORK_LOG_H_
