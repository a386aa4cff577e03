#include "server/worker/generation/generation_status.h"

#include <algorithm>

#include "core/base/bytes.h"
#include "core/base/clock.h"
#include "core/base/proto_time.h"

namespace muster {
namespace {

v1::GenerationStatus::Pending Describe(const Submission& work,
                                       int64_t sequence_number,
                                       absl::Duration waited) {
  v1::GenerationStatus::Pending pending;
  pending.set_sequence_number(sequence_number);
  pending.set_signature(work.signature.ToString());
  pending.set_call_site(work.context.call_site());
  *pending.mutable_waited() = ToProto(waited);
  return pending;
}

}  // namespace

v1::GenerationStatus GenerationStatusOf(
    const v1::Generation& generation, const Layout& layout,
    const std::vector<RankConnection*>& members, const WorkQueue& queue,
    const Transfers& transfers) {
  const absl::Time now = Now();
  v1::GenerationStatus generation_status;
  generation_status.set_generation_id(generation.id());
  for (size_t local = 0; local < members.size(); ++local) {
    if (members[local] == nullptr) continue;
    v1::GenerationStatus::OfRank& rank = *generation_status.add_ranks();
    rank.set_rank(layout.local_ranks()[local]);
    rank.set_submitted(queue.submitted(local));
    *rank.mutable_idle() = ToProto(now - queue.last_active(local));
    // The top group's answer has it for all its subgroups.
    if (!generation.has_parent())
      rank.set_state(members[local]->ProcessState());
    if (const Submission* work = queue.Find(local, queue.head())) {
      *rank.mutable_collective() = Describe(
          *work, queue.head(), now - std::max(work->time, queue.head_since()));
      rank.mutable_collective()->set_digest(
          std::string(BytesOf(work->signature.digest())));
    }
    // A transfer may be posted ahead, as in a halo exchange. It holds its rank
    // up only if that waits, or has done nothing since.
    const bool awaits_one =
        members[local]->MayBeWaiting() && !rank.has_collective();
    transfers.VisitUnmatched(
        local, [&](const Submission& work, int64_t number, int peer) {
          if (!awaits_one && work.time < queue.head_since()) return;
          v1::GenerationStatus::Pending& pending = *rank.add_transfers() =
              Describe(work, number, now - work.time);
          if (peer != kNone) pending.set_peer(peer);
        });
    if (!rank.transfers().empty() && !members[local]->MayBeWaiting() &&
        members[local]->ProcessState() == "running")
      rank.clear_transfers();
  }
  return generation_status;
}

}  // namespace muster
