#ifndef MUSTER_CLIENT_TORCH_OBSERVER_OBSERVED_WORK_H_
#define MUSTER_CLIENT_TORCH_OBSERVER_OBSERVED_WORK_H_

#include <cstdint>
#include <torch/csrc/distributed/c10d/Work.hpp>

namespace muster::adapter {

// Returns a work that passes every call on to `work`, and records when a thread
// waits for it. If `ends_call`, the watched call `id` ends when a wait returns,
// or when the work is dropped. That is for works that do not say when they end.
c10::intrusive_ptr<c10d::Work> ObserveWaits(c10::intrusive_ptr<c10d::Work> work,
                                            int64_t id, bool ends_call,
                                            bool has_unknown_source);

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_OBSERVER_OBSERVED_WORK_H_
