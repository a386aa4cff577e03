#include "client/torch/observer/observed_work.h"

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <utility>
#include <vector>

#include "client/torch/torch_version.h"
#include "muster/muster.h"

namespace muster::adapter {

namespace {

class ObservedWork final : public c10d::Work {
 public:
  ObservedWork(c10::intrusive_ptr<c10d::Work> work, int64_t id, bool ends_call,
               bool has_unknown_source)
      : c10d::Work(-1, work->retrieveOpType()),
        work_(std::move(work)),
        id_(id),
        ends_call_(ends_call),
        has_unknown_source_(has_unknown_source) {}
  ~ObservedWork() override {
    if (ends_call_) muster_watch_end(id_, 0, -1);
  }

  bool wait(std::chrono::milliseconds timeout) override {
    muster_watch_begin_wait(id_, timeout == kNoTimeout ? 1 : 0);
    bool result = false;
    try {
      result = work_->wait(timeout);
    } catch (...) {
      EndWait(/*failed=*/true);
      throw;
    }
    EndWait(!result);
    Unregister();
    return result;
  }
  void synchronize() override {
    work_->synchronize();
    Unregister();
  }

  bool isCompleted() override { return work_->isCompleted(); }
  bool isSuccess() const override { return work_->isSuccess(); }
  std::exception_ptr exception() const override { return work_->exception(); }
  int sourceRank() const override { return work_->sourceRank(); }
  std::vector<at::Tensor> result() override { return work_->result(); }
  void abort() override { work_->abort(); }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    return work_->getFuture();
  }
  c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override {
    return work_->getFutureResult();
  }
  float getDuration() const override { return work_->getDuration(); }
  uint64_t getSequencenumber() const override {
    return work_->getSequencenumber();
  }
#if MUSTER_TORCH_VERSION >= 209
  void blockCurrentStream() override { work_->blockCurrentStream(); }
#endif
#if MUSTER_TORCH_VERSION >= 214
  std::chrono::milliseconds getTimeout() const override {
    return work_->getTimeout();
  }
#endif
#if MUSTER_TORCH_VERSION >= 216
  bool hasFutureResult() const override { return work_->hasFutureResult(); }
#endif

 private:
  void EndWait(bool failed) {
    muster_watch_end_wait();
    if (ends_call_.exchange(false))
      muster_watch_end(
          id_, failed ? 1 : 0,
          has_unknown_source_ && !failed ? work_->sourceRank() : -1);
  }

  // torch has registered this object, but the inner work unregisters only
  // itself.
  void Unregister() {
    if (c10d::allow_inflight_collective_as_graph_input())
      c10d::unregister_work(c10::intrusive_ptr<c10d::Work>::reclaim_copy(this));
  }

  const c10::intrusive_ptr<c10d::Work> work_;
  const int64_t id_;
  std::atomic<bool> ends_call_;
  const bool has_unknown_source_;
};

}  // namespace

c10::intrusive_ptr<c10d::Work> ObserveWaits(c10::intrusive_ptr<c10d::Work> work,
                                            int64_t id, bool ends_call,
                                            bool has_unknown_source) {
  return c10::make_intrusive<ObservedWork>(std::move(work), id, ends_call,
                                           has_unknown_source);
}

}  // namespace muster::adapter
