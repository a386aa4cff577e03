#ifndef MUSTER_CORE_COORDINATION_LEDGER_MACHINE_H_
#define MUSTER_CORE_COORDINATION_LEDGER_MACHINE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "core/coordination/wait_list.h"
#include "muster/v1/workers.pb.h"

namespace muster {

// The Ledger service as a state machine; ledger.proto is its manual. It keeps
// about 32 MiB for each job, dropping the works that changed longest ago, and
// 256 MiB in all, dropping the jobs that were heard of longest ago. It stores
// nothing. Not thread-safe.
class LedgerMachine {
 public:
  // Its `after_revision` moves along.
  using Watcher = v1::WatchWorksRequest;

  void Record(const std::string& incarnation, const v1::Report& report,
              Step& step);

  void Forget(const std::string& job);

  absl::StatusOr<v1::ListWorksResponse> ListWorks(
      const v1::ListWorksRequest& request, Step& step);
  absl::StatusOr<v1::SummarizeResponse> Summarize(
      const v1::SummarizeRequest& request, Step& step);
  // Answers with the watcher's next message.
  void Watch(const std::shared_ptr<Watcher>& watcher,
             Caller<v1::WatchWorksResponse> caller, Step& step);

  WaitList& waiting() { return waiting_; }

 private:
  // By group and operator.
  using Totals = std::map<std::pair<std::string, std::string>, v1::WorkTotals>;
  // Generation id, rank and sequence number.
  using WorkKey = std::tuple<std::string, int, int64_t>;
  struct Job {
    // By revision.
    std::map<int64_t, v1::WorkRecord> works;
    absl::flat_hash_map<WorkKey, int64_t> revision_of;
    // What each worker last said of each generation that is not over there.
    absl::flat_hash_map<std::string, std::vector<v1::WorkTotals>> open;
    Totals closed;
    int64_t work_bytes = 0;
    int64_t last_report = 0;

    int64_t bytes() const;
  };

  const Job& job(const std::string& name) const;
  void Put(Job& job, const v1::WorkRecord& work);
  static void Drop(Job& job, int64_t revision);

  int64_t revision_ = 0;
  int64_t bytes_ = 0;
  absl::node_hash_map<std::string, Job> jobs_;
  WaitList waiting_;
};

}  // namespace muster

#endif  // MUSTER_CORE_COORDINATION_LEDGER_MACHINE_H_
