#ifndef MUSTER_CORE_DISPATCH_ASYNC_WORK_H_
#define MUSTER_CORE_DISPATCH_ASYNC_WORK_H_

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "core/dispatch/kernel_function.h"
#include "core/dispatch/submission.h"
#include "muster/internal/work_state.h"

namespace muster {

// What the works of one generation run with.
struct WorkSetting {
  const Layout& layout;
  ComputePool& pool;
  MemoryBudget budget;
  std::string job;
  std::shared_ptr<gloo::Context> gloo;
  Checks checks;
};

// One collective on one worker: the calls of all its local ranks, run together
// as one boxed call. The outputs land in the ranks' memory, so the result that
// it inherits is an empty list.
class AsyncWork : public WorkState, private Workspace {
 public:
  // `parts` holds a submission of each local rank, and must outlive the work.
  AsyncWork(const WorkSetting& setting, int64_t sequence_number,
            absl::Span<const std::unique_ptr<Submission>> parts);

  // Whether the local ranks' signatures are equal. If not, it must go no
  // further.
  bool agreed_locally() const;
  const Digest& digest() const { return parts_[0]->signature.digest(); }

  // Appends this worker's part of the envelope: the shapes that may differ by
  // rank, and the inputs if they are small.
  void AppendPayload(std::string& payload);

  // Takes each worker's payload, which must outlive the work, checks the sizes
  // that the signature leaves open, and chooses the keys. It writes no tensor.
  // After an error the work must go no further.
  absl::Status Plan(absl::Span<const absl::string_view> payloads);

  // These three are for a planned work.
  KeySet keys() const { return keys_; }
  // Whether it neither blocks nor computes for more than about a millisecond.
  bool is_quick() const { return quick_; }
  // Runs the kernels under the call's context, and completes the work with
  // their status.
  void Execute();

  // Makes a running kernel stop soon. Execute() still completes the work.
  void Abort() override { cancelled_ = true; }

 private:
  absl::StatusOr<Operand> Allocate(DType dtype, Shape shape) override;
  absl::StatusOr<Operand> AddOutput(size_t local,
                                    const Operand& model) override;

  absl::StatusOr<bool> OpenPayloads(
      absl::Span<const absl::string_view> payloads);
  int MissingOutputs(size_t local) const;
  absl::Status Run();
  KernelContext MakeContext();
  Stack Box(KernelContext& context) const;

  const WorkSetting& setting_;
  const absl::Span<const std::unique_ptr<Submission>> parts_;
  absl::InlinedVector<const Call*, 4> calls_;
  std::optional<ShapeTable> shape_table_;
  // By worker, the inputs that rode.
  absl::InlinedVector<absl::string_view, 4> envelope_;
  KeySet keys_ = KeySet::Local();
  bool quick_ = false;
  std::vector<std::shared_ptr<std::byte>> allocations_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_ASYNC_WORK_H_
