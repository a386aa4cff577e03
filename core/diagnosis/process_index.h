#ifndef MUSTER_CORE_DIAGNOSIS_PROCESS_INDEX_H_
#define MUSTER_CORE_DIAGNOSIS_PROCESS_INDEX_H_

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "core/diagnosis/job_snapshot.h"

namespace muster {

// One process of a job, in all its groups.
struct JobProcess {
  // What it is called: a top group, and its rank there.
  const std::string* top;
  int rank;
  // Null while unknown.
  const v1::Process* info = nullptr;
  const v1::Peer* worker = nullptr;
  std::string state;
  // Since it last submitted a work. Infinite unless a worker has spoken for it.
  absl::Duration idle = absl::InfiniteDuration();
  // Its worker does not answer.
  bool silent = false;
};

// Says who is who across a job's groups. The ranks of a subgroup are ranks of
// its top group, and those of two top groups are the same party if they are the
// same process. A party is known by its index.
class ProcessIndex {
 public:
  // A live generation, with what its workers say of it.
  struct Live {
    const GroupView* view;
    // By rank: its party, and its standing or null.
    std::vector<int> processes;
    std::vector<const v1::RankStatus*> ranks;
    std::vector<const v1::GenerationStatus*> statuses;
  };

  // A party that is in the group `top` is called by its rank there. `snapshot`
  // and `top` must outlive the census.
  ProcessIndex(const JobSnapshot& snapshot, const std::string& top);

  const std::vector<JobProcess>& processes() const { return processes_; }
  const JobProcess& operator[](int process) const {
    return processes_[process];
  }
  const std::vector<Live>& generations() const { return generations_; }

  // Makes a party for a rank that has none. `top` must outlive the census.
  int ProcessOf(const std::string& top, int rank);
  std::vector<int> ProcessesOf(const std::string& top,
                               absl::Span<const int> ranks);
  // The numbers of parties, ascending.
  std::vector<int> RanksOf(const std::vector<int>& processes) const;

 private:
  bool IsAwaitedInstead(const GroupView& view) const;
  void AddRanks(const GroupView& view);
  int AddRank(const std::string& top, int rank, const v1::Process& info);
  void AddStatuses(const JobSnapshot& snapshot);

  const std::string& top_;
  const GroupView* main_ = nullptr;
  std::vector<JobProcess> processes_;
  std::map<std::string, absl::flat_hash_map<int, int>> by_rank_;
  // kShared for a process that is several ranks of one group.
  absl::flat_hash_map<std::pair<absl::string_view, int>, int> by_host_and_pid_;
  std::vector<Live> generations_;
};

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_PROCESS_INDEX_H_
