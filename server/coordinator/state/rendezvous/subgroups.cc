#include "server/coordinator/state/rendezvous/subgroups.h"

#include <vector>

#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/work/fault.h"

namespace muster {
namespace {

absl::Status CheckGeneration(const v1::JoinGroupRequest& request,
                             const GroupState* parent) {
  if (parent != nullptr && parent->record().has_generation() &&
      parent->record().generation().id() == request.parent().generation_id())
    return absl::OkStatus();
  return absl::AbortedError(absl::StrCat(
      "the parent of group ", Quoted(request.group()), " does not exist: job ",
      Quoted(request.job()), " has no group ", Quoted(request.parent().group()),
      " whose latest generation is ",
      Quoted(request.parent().generation_id())));
}

}  // namespace

absl::Status PlaceInParent(JoinClaim& claim, const GroupState* parent) {
  v1::JoinGroupRequest& request = claim.request;
  const auto& ranks = request.parent().ranks();
  if (!claim.worker.has_value())
    return Invalid(
        "parent is set, but only ranks that join through workers can form a "
        "subgroup");
  if (request.group() == request.parent().group())
    return Invalid("a subgroup cannot have its parent's name");
  if (request.size() == 0) request.set_size(ranks.size());
  if (request.size() != ranks.size() || request.rank() >= ranks.size())
    return Invalid("rank is ", request.rank(), " and size ", request.size(),
                   ", but rank must be an index into parent.ranks, and size "
                   "must be its length, ",
                   ranks.size());
  MUSTER_RETURN_IF_ERROR(CheckGeneration(request, parent));

  const v1::Generation& generation = parent->record().generation();
  claim.top = TopOf(parent->record());
  std::vector<bool> taken(generation.members_size());
  for (const int rank : ranks) {
    if (rank < 0 || rank >= generation.members_size())
      return Invalid("parent.ranks has ", rank,
                     ", but the parent has ranks 0 to ",
                     generation.members_size() - 1);
    if (taken[rank]) return Invalid("parent.ranks has ", rank, " twice");
    taken[rank] = true;
    claim.top_ranks.push_back(TopRank(generation.members(rank)));
  }
  const v1::Member& own = generation.members(ranks[request.rank()]);
  if (!own.has_peer() ||
      generation.peers(own.peer()).incarnation() != claim.worker->incarnation())
    return absl::FailedPreconditionError(
        absl::StrCat("rank ", own.rank(), " of the parent is not on worker ",
                     Quoted(claim.worker->name())));
  return CheckParent(request, parent);
}

absl::Status CheckParent(const v1::JoinGroupRequest& request,
                         const GroupState* parent) {
  MUSTER_RETURN_IF_ERROR(CheckGeneration(request, parent));
  const v1::Generation& generation = parent->record().generation();
  v1::Fault fault = generation.fault();
  if (generation.has_fault()) {
    fault.set_cause(absl::StrCat("its parent group ",
                                 Quoted(request.parent().group()),
                                 " has ended: ", fault.cause()));
  } else {
    std::vector<int> gone;
    for (const int rank : request.parent().ranks()) {
      if (generation.members(rank).left())
        gone.push_back(TopRank(generation.members(rank)));
    }
    if (gone.empty()) return absl::OkStatus();
    fault =
        MakeFault(v1::Fault::KIND_LEFT, std::move(gone),
                  absl::StrCat("a rank has left its parent group ",
                               Quoted(request.parent().group()), " or died"));
  }
  return FaultError("joining group " + Quoted(request.group()), fault);
}

std::string DescribeParent(const v1::JoinGroupRequest& request) {
  if (!request.has_parent()) return "none";
  return absl::StrCat(
      "ranks ", Printable(absl::StrJoin(request.parent().ranks(), ", "), 200),
      " of ", Quoted(request.parent().group()));
}

}  // namespace muster
