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
// These functions do that for any operator.
//
// A worker's packed inputs are all the tensors that its ranks use as inputs, in
// one buffer. They are ordered by parameter and then by rank, and each is
// padded to a multiple of 8 bytes.

// The size of the packed inputs of `worker`, computed from the shape table.
int64_t PackedBytes(const KernelContext& context, int worker);

// Packs this worker's inputs.
void PackInputs(Stack& stack, std::byte* packed);

// Adds the inputs of the other workers' ranks to the stack, and redispatches.
// `packed[w]` holds the packed inputs of worker w, and must be aligned to 8
// bytes.
absl::Status RedispatchWithAllInputs(
    const Operator& op, KeySet keys, Stack& stack,
    absl::Span<const absl::string_view> packed);

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_PACKED_INPUTS_H_
