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

// v1::BoxedCall and the outputs of v1::Work, to and from their other forms.

// What a message holds of tensors' elements. More travels in chunks of this
// size.
inline constexpr int64_t kMaxInlineBytes = int64_t{1} << 20;

// The call without its tensors' elements, bound for `rank` of `size`.
absl::StatusOr<Call> ReadCall(const v1::BoxedCall& message, int rank, int size);

// A call with its tensors in the worker's memory. Copies share that.
struct HeldCall {
  // Allocates only once all shapes have passed. Inputs may lack their elements
  // if `chunks_follow`.
  static absl::StatusOr<HeldCall> Read(const v1::BoxedCall& message, int rank,
                                       int size, const MemoryBudget& budget,
                                       const std::string& job,
                                       bool chunks_follow);

  Call call;
  CallContext context;
  // One for each operand.
  std::vector<std::shared_ptr<void>> memory;
  // Takes from the budget what the call's description does.
  std::shared_ptr<void> charge;
  // The positions of the operands whose elements are yet to come.
  std::vector<size_t> unfilled;
  bool outputs_as_bytes = false;
  // Where it was checked for.
  std::string generation_id;
  int rank = 0;
};

// The message for a bound call on `tensors`, which asks for outputs as bytes.
// It has no elements.
v1::BoxedCall WriteCall(const Call& call, const TensorList& tensors,
                        const CallContext& context);

v1::CallContext ToProto(const CallContext& context);

// Adds `outputs` to `work`, with their elements if those are at most `limit`
// bytes.
void WriteOutputs(const TensorList& outputs, bool as_bytes, int64_t limit,
                  v1::Work& work);

}  // namespace muster

#endif  // MUSTER_CORE_MESSAGE_CALL_MESSAGE_H_
