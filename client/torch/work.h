#ifndef MUSTER_CLIENT_TORCH_WORK_H_
#define MUSTER_CLIENT_TORCH_WORK_H_

#include <torch/csrc/distributed/c10d/Work.hpp>

#include <chrono>
#include <memory>
#include <string>

#include "client/torch/operation.h"

namespace muster::adapter {

// torch's handle to an Operation. If it is dropped, the operation continues.
class Work final : public c10d::Work {
 public:
  // Starts the call. It throws if Muster refuses the call at once.
  Work(const std::shared_ptr<Group>& group, Call call, c10d::OpType type,
       const std::string& profiler_title, uint64_t sequence_number);
  ~Work() override;

  bool isCompleted() override;
  bool isSuccess() const override;
  std::exception_ptr exception() const override;
  int sourceRank() const override;
  std::vector<at::Tensor> result() override;
  // If `timeout` runs out, it throws, and the work continues.
  bool wait(std::chrono::milliseconds timeout) override;
  void abort() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  float getDuration() const override;
  uint64_t getSequencenumber() const override { return sequence_number_; }

  // As wait(), but it returns the work's error, or null if it has succeeded.
  const Error* Await(std::chrono::milliseconds timeout = kNoTimeout) const;
  // For a call whose caller is about to wait(). A small collective can end
  // before Python gets that far, and the worker would then have to wake another
  // thread of this process, which takes longer than the collective.
  void AwaitBriefly() const;

 private:
  const Operation& AwaitSuccess() const;

  const std::shared_ptr<Operation> operation_;
  const uint64_t sequence_number_;
};

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_WORK_H_
