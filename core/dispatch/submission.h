#ifndef MUSTER_CORE_DISPATCH_SUBMISSION_H_
#define MUSTER_CORE_DISPATCH_SUBMISSION_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "core/ops/signature.h"
#include "core/runtime/memory_budget.h"
#include "muster/call_context.h"

namespace muster {

// About the memory that a worker needs for a call, beside its tensors.
int64_t CostOf(const Call& call, const CallContext& context);

// One rank's call as the worker holds it, however it got there.
struct Submission {
  Submission(Call bound_call, CallContext context, uint64_t id);

  // Gives the rank an output that it did not bring: behind `stager` if there is
  // one, else in memory from `budget`.
  absl::StatusOr<Operand> AddOutput(const Operand& model,
                                    const MemoryBudget& budget,
                                    const std::string& job);

  Call call;
  Signature signature;
  CallContext context;
  // The rank's own name for the work.
  uint64_t id;
  absl::Time time;
  // The way into the rank's own memory. Null if the worker holds its tensors.
  Stager* stager = nullptr;

  // These two belong to the kernel's thread while the work runs.
  OperandList added_outputs;
  // Whatever the operands point into. Without a `stager`, one for each operand
  // and then for each added output.
  absl::InlinedVector<std::shared_ptr<void>, 2> memory;
};

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_SUBMISSION_H_
