#ifndef MUSTER_CORE_KERNELS_NETWORK_GLOO_CALLS_H_
#define MUSTER_CORE_KERNELS_NETWORK_GLOO_CALLS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/dispatch/stack.h"
#include "core/kernels/network/pipelined_local_reduce.h"

namespace muster {

// Gloo's algorithms, with the workers as their ranks. They throw if a
// connection fails or the work is aborted.

// Combines `array` of all workers in place. With `phases`, the array starts
// empty, and they run while messages are on their way.
void GlooAllReduce(const KernelContext& context, const Operand& array,
                   ReduceOp op, const LocalPhases* phases = nullptr);

// The same on `root` alone.
void GlooReduce(const KernelContext& context, const Operand& array, ReduceOp op,
                int root);

void GlooBroadcast(const KernelContext& context, const Operand& array,
                   int root);

// `all` has room for `bytes[w]` of each worker w in turn, and holds this
// worker's.
void GlooAllGather(const KernelContext& context, std::byte* all,
                   const std::vector<int64_t>& bytes);

// What goes to or comes from each worker in turn.
struct Parts {
  int64_t total() const;
  // Where each worker's part starts.
  std::vector<std::byte*> Starts() const;

  std::vector<int64_t> bytes;
  std::byte* data = nullptr;
};

void GlooAllToAll(const KernelContext& context, const Parts& sent,
                  const Parts& received);

}  // namespace muster

#endif  // MUSTER_CORE_KERNELS_NETWORK_GLOO_CALLS_H_
