#ifndef MUSTER_CLIENT_CPP_MEMBERSHIP_H_
#define MUSTER_CLIENT_CPP_MEMBERSHIP_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "client/cpp/attachment.h"
#include "client/cpp/placer.h"
#include "core/channel/channel.h"
#include "core/channel/descriptor.h"

namespace muster {

// One rank's end of its channel, from joining to leaving. Thread-safe.
//
// Whichever thread waits for a work also reads the worker's records: it carries
// out copy orders and completes works, so a blocking call crosses no thread. A
// thread of its own does that while nobody waits, and watches over the worker.
class Membership : public std::enable_shared_from_this<Membership> {
 public:
  static std::shared_ptr<Membership> Start(Attachment attachment);

  const Attachment& attachment() const { return attachment_; }
  absl::Duration timeout() const {
    return absl::Nanoseconds(shared_.timeout_ns.load());
  }

  // `call` has no operands yet: `tensors` become those.
  Work Submit(Call call, TensorList tensors, CallSite site);
  absl::Status SetTimeout(absl::Duration timeout);
  void Abort(absl::string_view reason);
  // Returns once the worker has let go. Must be called before the last
  // reference is dropped.
  void Leave();

 private:
  class PendingWork;

  explicit Membership(Attachment attachment);

  // Submitting.
  void Pump() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void RingWorker();
  void Tell(wire::v1::RankPacket packet);

  // Completing.
  void Await(PendingWork& work, absl::Time deadline);
  void Reap();
  absl::Status Handle(const Record& record)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(reaping_);
  absl::Status Copy(const CopyOrder& order)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(reaping_);
  absl::Status Complete(const Success& success)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(reaping_);
  void End(const v1::Fault& fault, bool worker_has_let_go)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(reaping_);
  absl::Status ErrorOf(const PendingWork& work, const v1::Fault& fault) const;

  // Watching.
  void Watch();
  // The ping for a worker that owes an answer by now, if it does.
  std::optional<wire::v1::RankPacket> Reminder();
  v1::Fault BlameWorker(v1::Fault::Kind kind, absl::string_view what) const;
  void GiveUp(v1::Fault::Kind kind, absl::string_view what,
              bool worker_has_let_go);

  const ForkGuard fork_guard_;
  Attachment attachment_;
  Channel& shared_;
  const std::shared_ptr<BufferLoans> loans_;
  absl::Notification ended_;

  // Held while records are read and acted on, and taken before `mutex_`.
  absl::Mutex reaping_;
  RingReader reader_ ABSL_GUARDED_BY(reaping_);

  absl::Mutex mutex_;
  RingWriter writer_ ABSL_GUARDED_BY(mutex_);
  std::string descriptor_ ABSL_GUARDED_BY(mutex_);
  // In order. The first `sent_` have gone to the worker, and the next waits to
  // be placed.
  std::deque<std::shared_ptr<PendingWork>> pending_ ABSL_GUARDED_BY(mutex_);
  size_t sent_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t next_sequence_number_ ABSL_GUARDED_BY(mutex_) = 0;
  Placer placer_ ABSL_GUARDED_BY(mutex_);
  // Packets for which the socket was full.
  std::deque<wire::v1::RankPacket> unsent_ ABSL_GUARDED_BY(mutex_);
  // Whether the rank has aborted or left, and so waits for the end.
  bool quitting_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<v1::Fault> end_ ABSL_GUARDED_BY(mutex_);

  absl::Mutex leaving_;
  std::thread watcher_ ABSL_GUARDED_BY(leaving_);
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_MEMBERSHIP_H_
