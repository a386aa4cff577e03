#ifndef MUSTER_CORE_DIAGNOSIS_CENSUS_H_
#define MUSTER_CORE_DIAGNOSIS_CENSUS_H_

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "core/diagnosis/situation.h"

namespace muster {

// One process of a job, in all its groups.
struct Party {
  // What it is called: a top group, and its rank there.
  const std::string* top;
  int rank;
  // Null while unknown.
  const v1::Process* process = nullptr;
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
class Census {
 public:
  // A live generation, with what its workers say of it.
  struct Live {
    const GroupView* view;
    // By rank: its party, and its standing or null.
    std::vector<int> parties;
    std::vector<const v1::Standing::OfRank*> ranks;
    std::vector<const v1::Standing*> standings;
  };

  // A party that is in the group `top` is called by its rank there. `situation`
  // and `top` must outlive the census.
  Census(const Situation& situation, const std::string& top);

  const std::vector<Party>& parties() const { return parties_; }
  const Party& operator[](int party) const { return parties_[party]; }
  const std::vector<Live>& generations() const { return generations_; }

  // Makes a party for a rank that has none. `top` must outlive the census.
  int PartyOf(const std::string& top, int rank);
  std::vector<int> PartiesOf(const std::string& top,
                             absl::Span<const int> ranks);
  // The numbers of parties, ascending.
  std::vector<int> RanksOf(const std::vector<int>& parties) const;

 private:
  bool IsAwaitedInstead(const GroupView& view) const;
  void SeatAll(const GroupView& view);
  int Seat(const std::string& top, int rank, const v1::Process& process);
  void Hear(const Situation& situation);

  const std::string& top_;
  const GroupView* main_ = nullptr;
  std::vector<Party> parties_;
  std::map<std::string, absl::flat_hash_map<int, int>> by_rank_;
  // kShared for a process that is several ranks of one group.
  absl::flat_hash_map<std::pair<absl::string_view, int>, int> by_process_;
  std::vector<Live> generations_;
};

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_CENSUS_H_
