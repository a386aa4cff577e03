#include "client/cpp/group/callback_groups.h"

#include <algorithm>
#include <numeric>

#include "client/cpp/group/joined_groups.h"
#include "client/cpp/group/membership.h"
#include "core/base/clock.h"
#include "core/base/status.h"
#include "core/work/fault.h"

namespace muster {
namespace {

// How soon a callback that waits for its turn notices that the group has ended.
constexpr absl::Duration kTurnCheck = absl::Milliseconds(100);

// Returns a name such as "train/callbacks", or
// "train/transfer-callbacks:eval@2" for the transfers of the second generation
// of another group.
std::string CallbackGroupName(const JoinState& group,
                              const CallbackList::Source& source) {
  std::string name =
      absl::StrCat(group.request.group(),
                   source.transfers ? "/transfer-callbacks" : "/callbacks");
  if (source.group != group.request.group() ||
      source.generation != group.seat.generation())
    absl::StrAppend(
        &name, ":", source.group,
        source.generation == 1 ? "" : absl::StrCat("@", source.generation));
  return FitSubgroupName(name);
}

}  // namespace

absl::Status CallbackGroups::AwaitTurn(const CallbackTicket& ticket,
                                       const CallbackList& list,
                                       absl::Duration timeout) const {
  for (const absl::Time start = Now(); group_.is_active();) {
    if (ticket.AwaitTurn(list, kTurnCheck)) return absl::OkStatus();
    if (Now() < std::max(start, list.last_progress()) + timeout) continue;
    return FaultError(
        "waiting",
        MakeFault(
            v1::Fault::KIND_TIMEOUT, {group_.seat().top_rank()},
            absl::StrCat("it waited ", absl::FormatDuration(timeout),
                         " for an earlier callback to return. Callbacks start "
                         "their collectives in the order in which they were "
                         "added, so a callback must not wait for a later one "
                         "that starts a collective")));
  }
  return absl::AbortedError("the group has ended");
}

absl::StatusOr<std::shared_ptr<Membership>> CallbackGroups::Get(
    const std::shared_ptr<CallbackList>& list, absl::Duration timeout) {
  for (const Entry& entry : entries()) {
    if (entry.list.lock() != list) continue;
    // Another rank may have changed the group's timeout.
    if (entry.subgroup->timeout() != group_.timeout())
      MUSTER_RETURN_IF_ERROR(entry.subgroup->SetTimeout(group_.timeout()));
    return entry.subgroup;
  }
  LeaveUnused();
  MUSTER_ASSIGN_OR_RETURN(std::shared_ptr<Membership> subgroup,
                          Join(*list, timeout));
  {
    absl::MutexLock lock(&mutex_);
    entries_.push_back({list, subgroup});
  }
  // The group may have been left meanwhile.
  if (group_.is_active()) return subgroup;
  subgroup->Leave();
  return absl::AbortedError("the group has ended");
}

absl::StatusOr<std::shared_ptr<Membership>> CallbackGroups::Join(
    const CallbackList& list, absl::Duration timeout) {
  std::vector<int> ranks(group_.seat().size());
  std::iota(ranks.begin(), ranks.end(), 0);
  MUSTER_ASSIGN_OR_RETURN(
      JoinState join_state,
      group_.join_state().ForSubgroup(
          ranks, {.name = CallbackGroupName(group_.join_state(), list.source()),
                  .timeout = group_.timeout(),
                  .join_timeout = timeout,
                  .cancelled = [this] { return !group_.is_active(); }}));
  MUSTER_RETURN_IF_ERROR(CheckNotJoined(join_state));
  const auto join = join_state.over_grpc() ? JoinOverGrpc : JoinOverSocket;
  MUSTER_ASSIGN_OR_RETURN(std::shared_ptr<Membership> subgroup,
                          join(std::move(join_state)));
  NoteJoined(*subgroup);
  group_.AdoptForCallbacks(subgroup);
  return subgroup;
}

// A list outlives the collectives of its callbacks, so the subgroup of a
// destroyed list has no pending collectives.
void CallbackGroups::LeaveUnused() {
  std::vector<std::shared_ptr<Membership>> unused;
  {
    absl::MutexLock lock(&mutex_);
    std::erase_if(entries_, [&](const Entry& entry) {
      if (!entry.list.expired()) return false;
      unused.push_back(entry.subgroup);
      return true;
    });
  }
  for (const std::shared_ptr<Membership>& subgroup : unused) subgroup->Leave();
}

void CallbackGroups::SetTimeout(absl::Duration timeout) {
  for (const Entry& entry : entries())
    entry.subgroup->SetTimeout(timeout).IgnoreError();
}

void CallbackGroups::Leave() {
  for (const Entry& entry : entries()) entry.subgroup->Leave();
}

std::vector<CallbackGroups::Entry> CallbackGroups::entries() {
  absl::MutexLock lock(&mutex_);
  return entries_;
}

}  // namespace muster
