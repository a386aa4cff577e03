#include "core/dispatch/submission.h"

#include "core/base/clock.h"
#include "core/base/status.h"

namespace muster {

int64_t CostOf(const Call& call, const CallContext& context) {
  size_t cost = 1024 + call.name.size() + context.file.size();
  for (const Operand& operand : call.operands)
    cost += sizeof(Operand) + 8 * operand.shape.size();
  for (const auto& [key, value] : context.labels)
    cost += 64 + key.size() + value.size();
  return static_cast<int64_t>(cost);
}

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
