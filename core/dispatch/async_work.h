#ifndef MUSTER_CORE_DISPATCH_ASYNC_WORK_H_
#define MUSTER_CORE_DISPATCH_ASYNC_WORK_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "core/dispatch/kernel_function.h"
#include "core/dispatch/signature.h"
#include "core/work/work_state.h"

namespace muster {

// One rank's call as the worker holds it, however it got there.
struct Submission {
  Submission(Call bound_call, CallContext context, uint64_t id);

  Call call;
  Signature signature;
  CallContext context;
  // The rank's own name for the work.
  uint64_t id;
  absl::Time time;
  // Whatever the operands point into.
  absl::InlinedVector<std::shared_ptr<void>, 2> memory;
};

// What the works of one generation run with.
struct WorkSetting {
  const Layout& layout;
  ComputePool& pool;
  std::shared_ptr<gloo::Context> gloo;
};

// One collective on one worker: the calls of all its local ranks, run together
// as one boxed call. The outputs land in the ranks' memory, so the result that
// it inherits is an empty list.
class AsyncWork : public WorkState {
 public:
  // `parts` holds a submission of each local rank, and must outlive the work.
  AsyncWork(const WorkSetting& setting, int64_t sequence_number,
            absl::Span<const std::unique_ptr<Submission>> parts);

  // Whether the local ranks' signatures are equal. If not, it must not run.
  bool agreed_locally() const;
  const Digest& digest() const { return parts_[0]->signature.digest(); }
  KeySet keys() const { return keys_; }

  // Whether it neither blocks nor computes for more than about a millisecond.
  bool is_quick() const;

  // What rides in the envelope: the local inputs under kEnvelope, else nothing.
  void AppendPayload(std::string& payload);

  // Runs the kernels under the call's context, and completes the work with
  // their status. `envelope` holds each worker's payload.
  void Execute(absl::Span<const absl::string_view> envelope);

  // Makes a running kernel stop soon. Execute() still completes the work.
  void Abort() override { cancelled_ = true; }

 private:
  absl::Status Run(absl::Span<const absl::string_view> envelope);
  Team MakeTeam(absl::Span<const absl::string_view> envelope) const;
  Stack Box(Team& team) const;

  const WorkSetting& setting_;
  const absl::Span<const std::unique_ptr<Submission>> parts_;
  const KeySet keys_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_ASYNC_WORK_H_
