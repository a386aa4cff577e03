#include "server/worker/failures/faults.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/ops/operator.h"
#include "core/work/fault.h"

namespace muster {

v1::Fault FaultOfRank(const v1::Generation& generation, int rank,
                      v1::Fault::Kind kind, absl::string_view cause) {
  const v1::Member& member = generation.members(rank);
  v1::Fault fault = MakeFault(kind, {TopRank(member)}, cause);
  AddEvidence(fault, {TopRank(member)}, DescribeProcess(member.process()));
  return fault;
}

v1::Fault FaultOfWorker(const v1::Generation& generation, int peer,
                        v1::Fault::Kind kind, absl::string_view cause) {
  std::vector<int> ranks;
  for (const v1::Member& member : generation.members()) {
    if (member.peer() == peer) ranks.push_back(TopRank(member));
  }
  return MakeFault(kind, std::move(ranks), cause);
}

v1::Fault FaultOfAbort(const v1::Generation& generation, int rank,
                       absl::string_view reason) {
  return FaultOfRank(
      generation, rank, v1::Fault::KIND_ABORTED,
      absl::StrCat(
          "a rank aborted",
          reason.empty() ? "" : absl::StrCat(" (", Printable(reason), ")")));
}

v1::Fault FaultReportedBy(const v1::Generation& generation, int rank,
                          const v1::Fault& reported) {
  std::vector<int> ranks(reported.at_fault().begin(),
                         reported.at_fault().end());
  // A subgroup does not know the size of its top group.
  const int limit =
      generation.has_parent() ? kMaxGroupSize : generation.members_size();
  std::erase_if(ranks, [&](int each) { return each < 0 || each >= limit; });
  if (ranks.empty()) ranks = {TopRank(generation.members(rank))};
  const bool known = v1::Fault::Kind_IsValid(reported.kind()) &&
                     reported.kind() != v1::Fault::KIND_UNSPECIFIED;
  v1::Fault fault = MakeFault(known ? reported.kind() : v1::Fault::KIND_ABORTED,
                              std::move(ranks), reported.cause());
  fault.set_deadlock(reported.deadlock());
  for (int i = 0; i < std::min(reported.evidence_size(), kMaxEvidence); ++i)
    fault.add_evidence(Printable(reported.evidence(i), 2048));
  return fault;
}

v1::Fault FaultOfHeldTransfer(const v1::Generation& generation, int rank,
                              absl::string_view description,
                              absl::Duration timeout) {
  const int top_rank = TopRank(generation.members(rank));
  v1::Fault fault = MakeFault(
      v1::Fault::KIND_TIMEOUT, {top_rank},
      absl::StrCat("a transfer waited for an earlier work that uses the same "
                   "memory, and did not finish within ",
                   absl::FormatDuration(timeout)));
  AddEvidence(fault, {top_rank}, description);
  return fault;
}

v1::Fault FaultOfParent(const v1::Generation& subgroup, v1::Fault fault) {
  fault.set_cause(
      Printable(absl::StrCat("its parent group ",
                             Quoted(subgroup.parent().group()), " has ended",
                             fault.cause().empty() ? "" : ": ", fault.cause()),
                2048));
  fault.clear_sequence_number();
  fault.clear_spares_earlier_works();
  return fault;
}

}  // namespace muster
