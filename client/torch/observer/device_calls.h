#ifndef MUSTER_CLIENT_TORCH_OBSERVER_DEVICE_CALLS_H_
#define MUSTER_CLIENT_TORCH_OBSERVER_DEVICE_CALLS_H_

#include <c10/core/Stream.h>

#include <cstdint>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

namespace muster::adapter {

// Finds out when calls have finished on a device, such as a GPU. Such a call
// returns, and its future completes, as soon as it is queued on a stream.
//
// Nothing here waits for a device or refers to a tensor.

// Whether calls on this stream are being captured into a graph, and do not run.
bool IsCapturing(const c10::Stream& stream);

// Ends the watched calls `ids` when all that is now queued on `stream` has run.
// This is for synchronous calls, which run on the caller's stream.
void EndAfterStream(const c10::Stream& stream, std::vector<int64_t> ids);

// Ends them when the backend says that `work` has finished. NCCL's watchdog
// does that up to a second late. If the backend cannot say, they end now.
void EndWithResult(c10d::Work* work, std::vector<int64_t> ids);

// Stops using devices. Their libraries may be unloaded while the process exits.
void StopWatchingDevices();

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_OBSERVER_DEVICE_CALLS_H_
