#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/proto_time.h"
#include "core/base/text.h"
#include "core/diagnosis/engine.h"
#include "core/diagnosis/evidence.h"
#include "core/work/fault.h"

namespace muster {

namespace {

class CollectiveRules {
 public:
  CollectiveRules(const Symptom& symptom, const JobSnapshot& snapshot)
      : symptom_(symptom),
        snapshot_(snapshot),
        index_(snapshot, snapshot.groups[0].top()),
        live_(index_.generations()[0]),
        generation_(live_.view->group.generation()),
        sides_(FindCallSides(live_)[symptom.sequence_number]) {}

  CollectiveDiagnosis Apply() const {
    if (std::optional<v1::Fault> fault = BlameWorkers()) return {*fault};
    const std::string limit = absl::FormatDuration(symptom_.timeout);
    const std::vector<int> absent = Select([&](const v1::RankStatus& rank) {
      return IsAbsent(rank, symptom_.sequence_number);
    });
    if (!absent.empty())
      return {BlameRanks(absent, "not all ranks arrived within " + limit,
                         "did not arrive"),
              /*blames_absent_ranks=*/symptom_.kind == Symptom::kTimeout};
    if (sides_.size() > 1)
      return {BlameMinority(sides_, generation_, DescribeMismatch())};
    const std::string cause = "it did not finish within " + limit;
    const std::vector<int> stalled = Select(&v1::RankStatus::stalls_staging);
    if (!stalled.empty())
      return {BlameRanks(stalled, cause, "stopped copying its tensors")};
    return {BlameRanks({LastToArrive()}, cause, "arrived last")};
  }

 private:
  template <typename Predicate>
  std::vector<int> Select(Predicate predicate) const {
    std::vector<int> ranks;
    for (const v1::RankStatus* rank : live_.ranks) {
      if (rank != nullptr && std::invoke(predicate, *rank))
        ranks.push_back(rank->rank());
    }
    return ranks;
  }

  int LastToArrive() const {
    return std::ranges::min(
        Select([](const v1::RankStatus&) { return true; }), {}, [&](int rank) {
          return std::pair(!live_.ranks[rank]->has_collective(),
                           FromProto(live_.ranks[rank]->collective().age()));
        });
  }

  std::vector<int> TopRanks(std::vector<int> ranks) const {
    for (int& rank : ranks) rank = TopRank(generation_.members(rank));
    return ranks;
  }

  std::string ProcessOf(int rank) const {
    return DescribeProcess(generation_.members(rank).process());
  }

  std::optional<v1::Fault> BlameWorkers() const {
    std::map<int, absl::Status> unreachable;
    std::map<int, absl::Status> silent;
    for (int peer = 0; peer < generation_.peers_size(); ++peer) {
      const std::string& worker = generation_.peers(peer).incarnation();
      if (const auto error = snapshot_.unreachable.find(worker);
          error != snapshot_.unreachable.end()) {
        unreachable[peer] = error->second;
      } else if (snapshot_.silent.contains(worker)) {
        silent[peer] = absl::UnavailableError("it is frozen or cut off");
      }
    }
    if (!unreachable.empty())
      return BlamePeers(v1::Fault::KIND_DEAD,
                        "a worker is dead or out of reach", unreachable);
    if (!silent.empty())
      return BlamePeers(v1::Fault::KIND_TIMEOUT, "a worker does not answer",
                        silent);
    if (symptom_.kind != Symptom::kLostPeer) return std::nullopt;
    // Both ends are alive, and each would blame the other.
    return BlamePeers(
        v1::Fault::KIND_BROKEN, "the connection between two workers broke",
        {{symptom_.self, symptom_.loss}, {symptom_.lost_peer, symptom_.loss}});
  }

  v1::Fault BlamePeers(v1::Fault::Kind kind, absl::string_view cause,
                       const std::map<int, absl::Status>& errors) const {
    std::vector<int> at_fault;
    std::map<int, std::vector<int>> ranks_of_peer;
    for (const v1::Member& member : generation_.members()) {
      if (!errors.contains(member.peer())) continue;
      at_fault.push_back(TopRank(member));
      ranks_of_peer[member.peer()].push_back(TopRank(member));
    }
    v1::Fault fault = MakeFault(kind, std::move(at_fault), cause);
    for (const auto& [position, ranks] : ranks_of_peer) {
      const v1::Peer& peer = generation_.peers(position);
      AddEvidence(
          fault, ranks,
          absl::StrCat("worker ", Quoted(peer.name()), " at ", peer.address(),
                       ": ", errors.at(position).message()));
    }
    return fault;
  }

  v1::Fault BlameRanks(const std::vector<int>& ranks, absl::string_view cause,
                       absl::string_view what) const {
    v1::Fault fault =
        MakeFault(v1::Fault::KIND_TIMEOUT, TopRanks(ranks), cause);
    AddCallSides(sides_, generation_, fault);
    for (const int rank : ranks)
      AddEvidence(fault, TopRanks({rank}),
                  absl::StrCat(what, "  ", ProcessOf(rank)));
    return fault;
  }

  absl::string_view DescribeMismatch() const {
    const bool only_origins_differ =
        std::ranges::all_of(sides_, [&](const CallSide& side) {
          return side.call->digest() == sides_[0].call->digest();
        });
    return only_origins_differ
               ? "the ranks disagree on the order of their collectives, "
                 "because a future's callback started one; wait for the "
                 "future before you start the next collective"
               : "the ranks disagree";
  }

  const Symptom& symptom_;
  const JobSnapshot& snapshot_;
  const ProcessIndex index_;
  const ProcessIndex::ActiveGeneration& live_;
  const v1::Generation& generation_;
  const std::vector<CallSide> sides_;
};

}  // namespace

CollectiveDiagnosis DiagnoseCollective(const Symptom& symptom,
                                       const JobSnapshot& snapshot) {
  CollectiveDiagnosis diagnosis = CollectiveRules(symptom, snapshot).Apply();
  diagnosis.fault.set_sequence_number(symptom.sequence_number);
  return diagnosis;
}

}  // namespace muster
