#ifndef MUSTER_CORE_MESSAGE_CALL_MESSAGE_H_
#define MUSTER_CORE_MESSAGE_CALL_MESSAGE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ops/operator.h"
#include "core/runtime/memory_budget.h"
#include "muster/call_context.h"
#include "muster/v1/call.pb.h"

namespace muster {

// Converts between protos (v1::BoxedCall and the outputs of v1::Work) and the
// corresponding C++ types.

// The maximum bytes of tensor data in one message. Larger data is sent in
// chunks of this size.
inline constexpr int64_t kMaxInlineBytes = int64_t{1} << 20;

// Reads a call without its tensors' elements, and binds it for `rank` in a
// group of `size` ranks.
absl::StatusOr<Call> ReadCall(const v1::BoxedCall& message, int rank, int size);

// A call whose tensors are in the worker's memory. Copies of a HeldCall share
// that memory.
struct HeldCall {
  // Reads a call with its elements. It validates all shapes before it allocates
  // any tensor. Inputs may lack their elements if `chunks_follow` is set.
  static absl::StatusOr<HeldCall> Read(const v1::BoxedCall& message, int rank,
                                       int size, const MemoryBudget& budget,
                                       const std::string& job,
                                       bool chunks_follow);

  Call call;
  CallContext context;
  // One for each operand.
  std::vector<std::shared_ptr<void>> memory;
  // Charges the call's metadata to the memory budget. See CostOf().
  std::shared_ptr<void> charge;
  // The positions of the operands whose elements have not arrived yet.
  std::vector<size_t> unfilled;
  bool outputs_as_bytes = false;
  // The generation and the rank for which the call was validated.
  std::string generation_id;
  int rank = 0;
};

// Builds the message for a bound call on `tensors`. The message asks for
// outputs as bytes, and does not include the tensors' elements.
v1::BoxedCall WriteCall(const Call& call, const TensorList& tensors,
                        const CallContext& context);

v1::CallContext ToProto(const CallContext& context);

// Adds `outputs` to `work`. Their elements are included only if they take at
// most `limit` bytes.
void WriteOutputs(const TensorList& outputs, bool as_bytes, int64_t limit,
                  v1::Work& work);

}  // namespace muster

#endif  // MUSTER_CORE_MESSAGE_CALL_MESSAGE_H_
