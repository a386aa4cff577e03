#ifndef MUSTER_CORE_DISPATCH_PACKED_INPUTS_H_
#define MUSTER_CORE_DISPATCH_PACKED_INPUTS_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/dispatch/kernel_function.h"

namespace muster {

// The simplest way to run a collective across workers is to give each worker
// the inputs of all ranks, and let it run the local kernel for its own outputs.
// These functions do that for any operator. A worker's packed inputs are the
// tensors that its ranks read, by parameter, then rank, each padded to 8 bytes.

// The size of the packed inputs of `worker`, which the roster determines.
int64_t PackedBytes(const KernelContext& context, int worker);

// Packs this worker's inputs.
void PackInputs(Stack& stack, std::byte* packed);

// Puts the other workers' ranks on the stack, with their inputs alone, and
// redispatches. `packed[w]` holds those of worker w, and must be aligned to 8
// bytes.
absl::Status RedispatchWithAllInputs(
    const Operator& op, KeySet keys, Stack& stack,
    absl::Span<const absl::string_view> packed);

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_PACKED_INPUTS_H_
