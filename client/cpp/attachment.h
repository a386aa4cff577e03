#ifndef MUSTER_CLIENT_CPP_ATTACHMENT_H_
#define MUSTER_CLIENT_CPP_ATTACHMENT_H_

#include <memory>

#include "absl/status/statusor.h"
#include "client/cpp/enrolment.h"
#include "client/cpp/fork_guard.h"
#include "core/tensor/shared_memory.h"

namespace muster {

// What a rank has once a worker has admitted it through its socket.
struct Attachment {
  // Reaches the worker, also one that appears late, waits for all ranks, and
  // sets the enrolment's seat.
  static absl::StatusOr<Attachment> Make(Enrolment& enrolment);

  std::unique_ptr<ParentOnlySocket> socket;
  // Holds a Channel.
  std::unique_ptr<SharedMemory> memory;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_ATTACHMENT_H_
