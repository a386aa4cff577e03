#ifndef MUSTER_CORE_COORDINATION_DURABLE_STATE_H_
#define MUSTER_CORE_COORDINATION_DURABLE_STATE_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/coordination/dispatch_machine.h"
#include "core/coordination/rendezvous_machine.h"
#include "core/coordination/store_machine.h"

namespace muster {

// All that the coordinator stores, with the machines that change it.
struct DurableState {
  explicit DurableState(const GroupState::IdSource& new_id)
      : rendezvous(replies, new_id), dispatch(rendezvous, new_id) {}

  // Takes the stored rows in the order of their keys.
  absl::Status Load(absl::string_view key, absl::string_view value,
                    absl::Time now);

  ReplyLog replies;
  KeySpace keys;
  StoreMachine store{keys, replies};
  RendezvousMachine rendezvous;
  DispatchMachine dispatch;
};

}  // namespace muster

#endif  // MUSTER_CORE_COORDINATION_DURABLE_STATE_H_
