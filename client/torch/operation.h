#ifndef MUSTER_CLIENT_TORCH_OPERATION_H_
#define MUSTER_CLIENT_TORCH_OPERATION_H_

#include <ATen/core/ivalue.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "client/torch/call.h"
#include "client/torch/error.h"
#include "client/torch/group.h"
#include "client/torch/tensor_copies.h"

namespace muster::adapter {

class CallOrder;

// One call, from when torch makes it until its results are in its tensors and
// its future's callbacks have run. It keeps the tensors alive for that long.
//
// Usually the thread that waits for it also concludes it, and no other thread
// is involved. An operation that must be concluded although nobody waits is
// "watched": a thread of the SDK then does that. Thread-safe.
class Operation : public std::enable_shared_from_this<Operation> {
 public:
  // `on_end` may be empty. It is called when the results are there.
  Operation(std::shared_ptr<Group> group, Call call,
            std::function<void()> on_end);
  ~Operation();

  Group& group() const { return *group_; }
  const Call& call() const { return call_; }

  // Waits for `timeout` at most, and returns whether it has ended. With
  // `callbacks`, the callbacks of its future must have returned as well.
  bool Await(std::chrono::nanoseconds timeout, bool callbacks);
  // Null unless it has ended with an error.
  const Error* error() const;
  // Null until Muster has the call.
  const muster_work* work() const { return work_; }

  c10::intrusive_ptr<c10::ivalue::Future> GetFuture();
  void Watch();

  // Waits until no thread of the SDK uses torch or Python, or for `timeout`.
  static void AwaitWatchers(std::chrono::nanoseconds timeout);

 private:
  friend CallOrder;

  // Hands the call to Muster, or ends with an error. If Muster refuses tensors
  // that overlap, it returns false, and the next Start() will use copies.
  bool Start();
  std::optional<Error> Submit();
  void StartWatching();
  void OnEnded();
  void Conclude(std::optional<Error> error);
  void CompleteFuture(c10::ivalue::Future& future) const;
  // Whether callbacks of its future are waiting, or may be running.
  bool HasCallbacks() const;

  const std::shared_ptr<Group> group_;
  const Call call_;
  // A tensor's storage can be replaced while Muster still uses the old one.
  c10::SmallVector<c10::Storage, 2> storages_;
  std::atomic<bool> staged_;
  std::optional<TensorCopies> copies_;
  std::atomic<muster_work*> work_ = nullptr;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> on_end_;
  bool started_ = false;
  bool watched_ = false;
  std::atomic<bool> concluded_ = false;
  // Does not change once it is concluded.
  std::optional<Error> error_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  // True until the future is complete and its callbacks have returned.
  bool future_pending_ = false;

  // These belong to the CallOrder.
  CallOrder* order_ = nullptr;
  CallOrigins::Origin origin_;
  bool reordered_ = false;
  // While it is held: the earlier operations that write memory which it uses.
  std::vector<std::shared_ptr<Operation>> producers_;
  std::optional<std::list<std::shared_ptr<Operation>>::iterator> in_flight_;
};

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_OPERATION_H_
