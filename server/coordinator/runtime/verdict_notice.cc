#include "server/coordinator/runtime/verdict_notice.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "core/protocol/watching.h"

namespace muster {

std::string WatchedGenerationOf(Machines& machines, const std::string& job) {
  std::string id;
  machines.Apply<DurableState>([&](DurableState& state, Step&) {
    const GroupState* world = state.groups.Find(job, kWatchedWorld);
    if (world != nullptr && world->watched())
      id = world->record().generation().id();
  });
  return id;
}

void SendVerdictNotice(Machines& machines, const std::string& job,
                       const std::string& generation_id,
                       const std::string& text,
                       const v1::WhyResponse& verdict) {
  const auto message = std::make_shared<v1::AttachResponse>();
  v1::VerdictNotice& notice = *message->mutable_verdict_notice();
  notice.set_text(text);
  notice.set_certain(verdict.certain());
  std::vector<WorkerStream> streams;
  machines.Apply<DurableState>([&](DurableState& state, Step&) {
    const GroupState* world = state.groups.Find(job, kWatchedWorld);
    if (world == nullptr || !world->watched() ||
        world->record().generation().id() != generation_id)
      return;
    const v1::Generation& generation = world->record().generation();
    notice.set_generation_id(generation.id());
    // A rank at fault may be stopped, so another one prints if possible.
    notice.set_printing_rank(
        std::ranges::min(generation.members(), {},
                         [&](const v1::Member& member) {
                           return std::pair(
                               !member.has_peer() || member.left() ||
                                   member.out_of_touch(),
                               std::ranges::binary_search(verdict.at_fault(),
                                                          member.rank()));
                         })
            .rank());
    for (const v1::Peer& peer : generation.peers()) {
      if (state.leases.IsConnected(peer.incarnation()))
        streams.push_back(*state.leases.all().at(peer.incarnation()).stream);
    }
  });
  // Send outside the step above, because a step's outputs wait for the disk.
  for (const WorkerStream& stream : streams) stream.send(message);
}

}  // namespace muster
