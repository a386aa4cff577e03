#ifndef MUSTER_CLIENT_TORCH_PROCESS_GROUP_H_
#define MUSTER_CLIENT_TORCH_PROCESS_GROUP_H_

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "client/torch/backend.h"

namespace muster::adapter {

// The group's backend for CPU tensors if that is Muster's, or else null.
Backend* MusterBackendOf(c10d::ProcessGroup& group);

// Replaces Gloo with `backend` for the CPU tensors of `group`. Gloo continues
// to serve the group's other devices.
void ReplaceGloo(c10d::ProcessGroup& group,
                 const c10::intrusive_ptr<c10d::Backend>& backend);

// Makes `group` shut `backend` down together with its own backends. The group
// sends no calls to `backend`.
void Attach(c10d::ProcessGroup& group,
            const c10::intrusive_ptr<c10d::Backend>& backend);

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_PROCESS_GROUP_H_
