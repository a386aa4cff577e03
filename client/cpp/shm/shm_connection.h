#ifndef MUSTER_CLIENT_CPP_SHM_SHM_CONNECTION_H_
#define MUSTER_CLIENT_CPP_SHM_SHM_CONNECTION_H_

#include <memory>

#include "absl/status/statusor.h"
#include "client/cpp/common/fork_guard.h"
#include "client/cpp/group/join_state.h"
#include "core/tensor/shared_memory.h"

namespace muster {

// What a rank has once a worker has admitted it through its socket.
struct ShmConnection {
  // Reaches the worker, also one that appears late, waits for all ranks, and
  // sets the enrolment's seat.
  static absl::StatusOr<ShmConnection> Make(JoinState& join_state);

  std::unique_ptr<ParentOnlySocket> socket;
  // Holds a Channel.
  std::unique_ptr<SharedMemory> memory;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_SHM_SHM_CONNECTION_H_
