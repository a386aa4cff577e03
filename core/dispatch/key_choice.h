#ifndef MUSTER_CORE_DISPATCH_KEY_CHOICE_H_
#define MUSTER_CORE_DISPATCH_KEY_CHOICE_H_

#include "absl/types/span.h"
#include "core/dispatch/kernel_function.h"

namespace muster {

// These functions choose the dispatch keys of a call. The choice determines the
// order in which operands are combined and which data is sent, so it is part of
// the protocol between workers. It depends only on signatures and layouts,
// never on where a tensor is stored.

// Whether a worker sends the inputs of its ranks' `calls` in the envelope, in a
// group of `size` ranks. A call gets DispatchKey::kEnvelope if all workers send
// their inputs this way.
bool FitsInEnvelope(absl::Span<const Call* const> calls, int size);

// `in_envelope` says that all inputs arrived in the envelope. `sliced` says
// that an elementwise call is larger than a slice, or has tensors to stage.
KeySet ChooseKeys(const Call& call, int workers, bool in_envelope, bool sliced);

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_KEY_CHOICE_H_
