#include "core/dispatch/submission.h"

#include "core/base/clock.h"
#include "core/base/status.h"

namespace muster {

Submission::Submission(Call bound_call, CallContext context, uint64_t id)
    : call(std::move(bound_call)),
      signature(call),
      context(std::move(context)),
      id(id),
      time(Now()) {}

absl::StatusOr<Operand> Submission::AddOutput(const Operand& model,
                                              const MemoryBudget& budget,
                                              const std::string& job) {
  const size_t position = call.operands.size() + added_outputs.size();
  if (position >= kMaxTensorsPerCall)
    return Invalid("the call would have more than ", kMaxTensorsPerCall,
                   " tensors");
  Operand output = {
      nullptr,     model.count, model.dtype, Access::kWrite,
      model.shape, stager,      id,          static_cast<uint32_t>(position)};
  if (stager != nullptr) {
    stager->Announce(output);
  } else {
    MUSTER_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> data,
                            budget.Allocate(job, output.bytes()));
    output.data = data.get();
    memory.push_back(std::move(data));
  }
  return added_outputs.emplace_back(std::move(output));
}

}  // namespace muster
