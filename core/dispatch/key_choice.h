#ifndef MUSTER_CORE_DISPATCH_KEY_CHOICE_H_
#define MUSTER_CORE_DISPATCH_KEY_CHOICE_H_

#include "absl/types/span.h"
#include "core/dispatch/kernel_function.h"

namespace muster {

// These decide the order of operands and what travels, so they are part of the
// protocol between workers. They look at signatures and layouts alone, never at
// where a tensor lies.

// Whether a worker puts the inputs of its ranks' `calls` into the envelope, in
// a group of `size`. A call takes the envelope's key if all workers do.
bool RidesInEnvelope(absl::Span<const Call* const> calls, int size);

// `sliced` says that an elementwise call is larger than a slice, or has tensors
// to stage.
KeySet ChooseKeys(const Call& call, int workers, bool rides, bool sliced);

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_KEY_CHOICE_H_
