#ifndef MUSTER_CLIENT_CPP_ATTACHMENT_H_
#define MUSTER_CLIENT_CPP_ATTACHMENT_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/group.h"
#include "core/tensor/shared_memory.h"
#include "muster/wire/v1/channel.pb.h"

namespace muster {

// What a rank has once its worker has admitted it to a generation.
struct Attachment {
  // Reaches the worker, also one that appears late, and waits for all ranks.
  static absl::StatusOr<Attachment> Make(const std::string& group,
                                         const JoinOptions& options);

  std::string job;
  std::string group;
  wire::v1::WorkerPacket::Joined joined;
  std::unique_ptr<ParentOnlySocket> socket;
  // Holds a Channel.
  std::unique_ptr<SharedMemory> memory;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_ATTACHMENT_H_
