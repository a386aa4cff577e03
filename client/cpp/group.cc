#include "muster/group.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/cpp/common/private_servers.h"
#include "client/cpp/group/joined_groups.h"
#include "client/cpp/group/membership.h"
#include "core/base/clock.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {
namespace {

constexpr absl::Duration kRetryPause = absl::Milliseconds(10);

// Returns whether a join failed for a transient reason that is worth a retry:
// the worker went down, or the generation failed before the rank was told that
// it had formed.
bool IsTransient(const absl::Status& error) {
  return absl::IsUnavailable(error) ||
         (!absl::IsDeadlineExceeded(error) && !AtFault(error).empty());
}

absl::StatusOr<std::shared_ptr<Membership>> JoinWorker(
    const JoinState& join_state) {
  const bool persists = join_state.request.has_elasticity() ||
                        join_state.request.lineage().generation() > 0 ||
                        join_state.request.lineage().lacks_state();
  while (true) {
    auto joined = join_state.over_grpc() ? JoinOverGrpc(join_state)
                                         : JoinOverSocket(join_state);
    if (!persists || !IsTransient(joined.status()) ||
        Now() + kRetryPause >= join_state.deadline)
      return joined;
    absl::SleepFor(kRetryPause);
  }
}

// Joins a group. The rank stays in `parent` for as long as the result exists.
absl::StatusOr<std::shared_ptr<Membership>> JoinAndRegister(
    const JoinState& join_state, std::shared_ptr<Membership> parent) {
  MUSTER_ASSIGN_OR_RETURN(const std::shared_ptr<Membership> membership,
                          JoinWorker(join_state));
  NoteJoined(*membership);
  // Works keep the membership alive, but only groups keep the rank in it.
  return std::shared_ptr<Membership>(
      membership.get(),
      [membership, parent = std::move(parent)](Membership*) mutable {
        membership->Leave();
        parent.reset();
      });
}

// Adds a hint to the error of a join that has timed out, because the missing
// ranks may be waiting on other servers.
absl::Status WithHintOnPrivateServers(const absl::Status& error,
                                      const PrivateServers::Settings& servers) {
  if (!absl::IsDeadlineExceeded(error)) return error;
  absl::Status hinted(
      error.code(),
      absl::StrCat(error.message(),
                   "\nMUSTER_WORKER is not set, so only ranks of job ",
                   Quoted(servers.job),
                   " on this host can join. Give all ranks the same job. The "
                   "log of its servers is ",
                   servers.log));
  error.ForEachPayload([&](absl::string_view type, const absl::Cord& payload) {
    hinted.SetPayload(type, payload);
  });
  return hinted;
}

// Returns a name such as "train/0,2", or "train/0,2#2" for the second subgroup
// of the same ranks.
std::string SubgroupName(const std::string& parent,
                         const std::vector<int>& ranks, int count) {
  return FitSubgroupName(
      absl::StrCat(parent, "/", absl::StrJoin(ranks, ","),
                   count == 1 ? "" : absl::StrCat("#", count)));
}

}  // namespace

absl::StatusOr<Group> Join(const std::string& name,
                           const JoinOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(JoinState join_state, JoinState::Make(name, options));
  MUSTER_RETURN_IF_ERROR(CheckNotJoined(join_state));
  absl::StatusOr<std::shared_ptr<Membership>> membership =
      JoinAndRegister(join_state, nullptr);
  if (membership.ok()) return Group(*std::move(membership));
  return join_state.private_servers == nullptr
             ? membership.status()
             : WithHintOnPrivateServers(membership.status(),
                                        join_state.private_servers->settings());
}

absl::StatusOr<Group> Group::Subgroup(const std::vector<int>& ranks,
                                      const SubgroupOptions& options) const {
  if (std::ranges::find(ranks, rank()) == ranks.end())
    return Invalid(
        "rank ", rank(),
        " is not one of the subgroup's ranks; only those ranks may create it");
  MUSTER_ASSIGN_OR_RETURN(const int count, membership_->CountSubgroup(ranks));
  SubgroupOptions filled = options;
  if (filled.name.empty()) filled.name = SubgroupName(name(), ranks, count);
  filled.timeout = options.timeout.value_or(membership_->timeout());
  MUSTER_ASSIGN_OR_RETURN(const JoinState join_state,
                          membership_->join_state().ForSubgroup(ranks, filled));
  MUSTER_RETURN_IF_ERROR(CheckNotJoined(join_state));
  MUSTER_ASSIGN_OR_RETURN(std::shared_ptr<Membership> membership,
                          JoinAndRegister(join_state, membership_));
  membership_->Adopt(membership);
  return Group(std::move(membership));
}

absl::StatusOr<Group> Group::Reform(const ReformOptions& options) const {
  MUSTER_ASSIGN_OR_RETURN(const JoinState join_state,
                          membership_->Withdraw(options));
  MUSTER_ASSIGN_OR_RETURN(std::shared_ptr<Membership> membership,
                          JoinAndRegister(join_state, nullptr));
  // The old membership has kept the rank's place until now.
  membership_->Leave();
  return Group(std::move(membership));
}

absl::StatusOr<Decision> Group::Commit(int64_t step, bool success) const {
  return membership_->Commit(step, success);
}

absl::StatusOr<int> Group::Waiting() const {
  return membership_->CountNewcomers();
}

std::vector<int> Group::new_ranks() const {
  std::vector<int> ranks;
  const auto& runs = membership_->seat().new_rank_runs();
  for (int i = 0; i + 1 < runs.size(); i += 2) {
    for (int rank = runs[i]; rank <= runs[i + 1]; ++rank) ranks.push_back(rank);
  }
  return ranks;
}

int Group::state_rank() const {
  const auto& runs = membership_->seat().new_rank_runs();
  return runs.size() < 2 || runs[0] > 0 ? 0 : (runs[1] + 1) % size();
}

std::optional<int64_t> Group::committed_step() const {
  const v1::Seat& seat = membership_->seat();
  return seat.has_committed_step() ? std::optional(seat.committed_step())
                                   : std::nullopt;
}

bool Group::state_lost() const { return membership_->state_lost(); }
void Group::MarkRestored() const { membership_->MarkRestored(); }

const std::string& Group::job() const {
  return membership_->join_state().request.job();
}
const std::string& Group::coordinator() const {
  return membership_->seat().coordinator();
}
const std::string& Group::name() const {
  return membership_->join_state().request.group();
}
int Group::rank() const { return membership_->seat().rank(); }
int Group::size() const { return membership_->seat().size(); }
int64_t Group::generation() const { return membership_->seat().generation(); }

GroupOptions Group::options() const {
  const v1::GroupOptions& given = membership_->seat().options();
  return {given.backend(), membership_->timeout(), given.check_finite(),
          given.verify_results()};
}

absl::Status Group::SetTimeout(absl::Duration timeout) const {
  return membership_->SetTimeout(timeout);
}

void Group::NoteExitError(const std::string& error) const {
  membership_->NoteExitError(error);
}

void Group::Abort(const std::string& reason) const {
  membership_->Abort(reason);
}

void Group::Leave() const { membership_->Leave(); }

}  // namespace muster
