#include "server/worker/failures/diagnosis.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/proto_time.h"
#include "core/base/text.h"
#include "core/work/fault.h"

namespace muster {
namespace {

using wire::v1::RankState;

// Ranks that did the same, by their numbers in the top group.
struct Side {
  const RankState* first;
  std::vector<int> ranks;
};

class GroupDiagnosis {
 public:
  GroupDiagnosis(const PeerStatus& findings, const v1::Generation& generation)
      : findings_(findings), generation_(generation) {
    const bool reordered =
        std::ranges::any_of(findings.ranks, &RankState::reordered);
    std::map<std::pair<std::string, uint64_t>, size_t> side_of_call;
    for (const RankState& state : findings.ranks) {
      if (state.digest().empty()) continue;
      const auto [entry, is_new] = side_of_call.try_emplace(
          {state.digest(), reordered ? state.origin_id() : 0}, sides_.size());
      if (is_new) sides_.push_back({&state});
      sides_[entry->second].ranks.push_back(Top(state.rank()));
    }
    std::stable_sort(sides_.begin(), sides_.end(),
                     [](const Side& a, const Side& b) {
                       return a.ranks.size() > b.ranks.size();
                     });
  }

  v1::Fault Verdict() const {
    if (!findings_.unreachable.empty())
      return BlameWorkers(v1::Fault::KIND_DEAD,
                          "a worker is dead or out of reach",
                          findings_.unreachable);
    if (!findings_.silent.empty()) {
      std::map<int, absl::Status> silent;
      for (const int peer : findings_.silent)
        silent[peer] = absl::UnavailableError("it is frozen or cut off");
      return BlameWorkers(v1::Fault::KIND_TIMEOUT, "a worker does not answer",
                          silent);
    }
    if (findings_.trigger == PeerStatus::Trigger::kLostPeer) {
      // Both ends are alive, and each would blame the other.
      return BlameWorkers(v1::Fault::KIND_BROKEN,
                          "the connection between two workers broke",
                          {{findings_.self, findings_.loss},
                           {findings_.lost_peer, findings_.loss}});
    }
    const std::string limit = absl::FormatDuration(findings_.timeout);
    const auto absent = Select([&](const RankState& state) {
      return state.submitted() <= findings_.sequence_number;
    });
    if (!absent.empty())
      return BlameRanks(absent, "not all ranks arrived within " + limit,
                        "did not arrive");
    if (sides_.size() > 1) return BlameMinority();
    const auto stalled =
        Select([](const RankState& state) { return state.stalls_staging(); });
    if (!stalled.empty())
      return BlameRanks(stalled, "it did not finish within " + limit,
                        "stopped copying its tensors");
    const auto last = std::min_element(
        findings_.ranks.begin(), findings_.ranks.end(),
        [](const RankState& a, const RankState& b) {
          return std::pair(a.digest().empty(), FromProto(a.waited())) <
                 std::pair(b.digest().empty(), FromProto(b.waited()));
        });
    return BlameRanks({last->rank()}, "it did not finish within " + limit,
                      "arrived last");
  }

 private:
  template <typename Predicate>
  std::vector<int> Select(Predicate predicate) const {
    std::vector<int> ranks;
    for (const RankState& state : findings_.ranks) {
      if (predicate(state)) ranks.push_back(state.rank());
    }
    return ranks;
  }

  int Top(int rank) const { return TopRank(generation_.members(rank)); }

  std::string ProcessOf(int rank) const {
    return DescribeProcess(generation_.members(rank).process());
  }

  void AddSides(v1::Fault& fault) const {
    size_t width = 0;
    for (const Side& side : sides_)
      width = std::max(width, side.first->signature().size());
    for (const Side& side : sides_) {
      const std::string process =
          side.ranks.size() == 1 ? "  " + ProcessOf(side.first->rank()) : "";
      AddEvidence(fault, side.ranks,
                  absl::StrFormat("%-*s  %s%s", width, side.first->signature(),
                                  side.first->call_site(), process));
    }
  }

  v1::Fault BlameWorkers(v1::Fault::Kind kind, absl::string_view cause,
                         const std::map<int, absl::Status>& workers) const {
    std::vector<int> at_fault;
    std::map<int, std::vector<int>> ranks_of_worker;
    for (const v1::Member& member : generation_.members()) {
      if (!workers.contains(member.peer())) continue;
      at_fault.push_back(TopRank(member));
      ranks_of_worker[member.peer()].push_back(TopRank(member));
    }
    v1::Fault fault = MakeFault(kind, std::move(at_fault), cause);
    for (const auto& [index, ranks] : ranks_of_worker) {
      const v1::Peer& peer = generation_.peers(index);
      AddEvidence(
          fault, ranks,
          absl::StrCat("worker ", Quoted(peer.name()), " at ", peer.address(),
                       ": ", workers.at(index).message()));
    }
    return fault;
  }

  v1::Fault BlameRanks(const std::vector<int>& ranks, absl::string_view cause,
                       absl::string_view what) const {
    std::vector<int> at_fault;
    at_fault.reserve(ranks.size());
    for (const int rank : ranks) at_fault.push_back(Top(rank));
    v1::Fault fault =
        MakeFault(v1::Fault::KIND_TIMEOUT, std::move(at_fault), cause);
    AddSides(fault);
    for (const int rank : ranks)
      AddEvidence(fault, {Top(rank)},
                  absl::StrCat(what, "  ", ProcessOf(rank)));
    return fault;
  }

  v1::Fault BlameMinority() const {
    std::vector<std::vector<int>> sides;
    sides.reserve(sides_.size());
    for (const Side& side : sides_) sides.push_back(side.ranks);
    const bool same_signature =
        std::ranges::all_of(sides_, [&](const Side& side) {
          return side.first->digest() == sides_[0].first->digest();
        });
    v1::Fault fault =
        MakeFault(v1::Fault::KIND_MISMATCH, Minority(sides),
                  same_signature
                      ? "the ranks disagree on the order of their collectives, "
                        "because a future's callback started one; wait for the "
                        "future before you start the next collective"
                      : "the ranks disagree");

    AddSides(fault);
    return fault;
  }

  const PeerStatus& findings_;
  const v1::Generation& generation_;
  // The largest first.
  std::vector<Side> sides_;
};

}  // namespace

bool BlamesTheAbsent(const PeerStatus& findings) {
  return findings.trigger == PeerStatus::Trigger::kTimeout &&
         findings.silent.empty() && findings.unreachable.empty() &&
         std::any_of(findings.ranks.begin(), findings.ranks.end(),
                     [&](const RankState& state) {
                       return state.submitted() <= findings.sequence_number;
                     });
}

v1::Fault Diagnose(PeerStatus findings, const v1::Generation& generation) {
  std::sort(findings.ranks.begin(), findings.ranks.end(),
            [](const RankState& a, const RankState& b) {
              return a.rank() < b.rank();
            });
  v1::Fault fault = GroupDiagnosis(findings, generation).Verdict();
  fault.set_sequence_number(findings.sequence_number);
  return fault;
}

}  // namespace muster
