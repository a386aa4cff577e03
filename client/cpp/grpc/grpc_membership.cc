// The membership of a gRPC rank, which reaches its worker through the
// Collectives service. It has three threads. The first sends the works in
// order. The second follows the worker's events and fetches the outputs. The
// third sends control messages, which must not wait behind a large tensor, and
// checks that the worker is alive.

#include <atomic>
#include <thread>

#include "absl/synchronization/notification.h"
#include "client/cpp/group/membership.h"
#include "client/cpp/grpc/collectives_client.h"
#include "core/base/clock.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/dispatch/dispatcher.h"
#include "core/work/fault.h"

namespace muster {
namespace {

// The worker keeps the tensors of all collectives in flight in its memory. Once
// they exceed this size, later collectives wait in the rank.
constexpr int64_t kMaxBytesSent = int64_t{64} << 20;
constexpr absl::Duration kWatchInterval = absl::Milliseconds(250);

class GrpcMembership final : public Membership {
 public:
  GrpcMembership(JoinState join_state,
                 std::unique_ptr<CollectivesClient> client)
      : Membership(std::move(join_state)),
        client_(std::move(client)),
        timeout_ns_(
            absl::ToInt64Nanoseconds(FromProto(seat().options().timeout()))) {
    absl::MutexLock lock(&leaving_);
    follow_thread_ = std::thread(&GrpcMembership::Follow, this);
    // The worker reports works, and notices the rank's death, only once the
    // Follow stream is open.
    followed_.WaitForNotificationWithTimeout(kWorkerGrace);
  }

  absl::Duration timeout() const override {
    return absl::Nanoseconds(timeout_ns_.load());
  }

 private:
  // There is nothing to do, because the sending thread watches `pending_works_`
  // itself.
  void SendReadyWorks() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) override {}

  void SendTimeout(absl::Duration timeout) override {
    timeout_ns_ = absl::ToInt64Nanoseconds(timeout);
    absl::MutexLock lock(&mutex_);
    new_timeout_ = timeout;
  }

  void SendAbort(const std::string& reason) override {
    absl::MutexLock lock(&mutex_);
    if (!std::exchange(quitting_, true)) abort_.emplace().set_reason(reason);
  }

  void SendFault(const v1::Fault& fault) override {
    absl::MutexLock lock(&mutex_);
    if (!std::exchange(quitting_, true))
      *abort_.emplace().mutable_fault() = fault;
  }

  void SendLeaveAndWait(bool keep_place) override {
    {
      absl::MutexLock lock(&mutex_);
      if (!std::exchange(quitting_, true)) must_leave_ = has_left_ = true;
      gives_up_place_ |= !keep_place;
    }
    ended_.WaitForNotification();
    absl::MutexLock lock(&leaving_);
    if (!keep_place && follow_thread_.joinable()) follow_thread_.join();
  }

  void SendOverdue() override {
    absl::MutexLock lock(&mutex_);
    must_renew_ = true;
  }

  PendingWork* NextToSend() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    if (quitting_ || !followed_.HasBeenNotified()) return nullptr;
    PendingWork* next = pending_works_.NextCollective();
    if (next != nullptr && pending_works_.bytes_sent() > 0 &&
        pending_works_.bytes_sent() + next->bytes > kMaxBytesSent)
      next = nullptr;
    PendingWork* transfer = pending_works_.NextTransfer();
    return next == nullptr ||
                   (transfer != nullptr && transfer->start < next->start)
               ? transfer
               : next;
  }

  void SendWorks() {
    const auto ready = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
      return stopping_ || NextToSend() != nullptr;
    };
    while (true) {
      mutex_.LockWhen(absl::Condition(&ready));
      PendingWork* work = stopping_ ? nullptr : NextToSend();
      if (work != nullptr) pending_works_.MarkSent(*work);
      mutex_.Unlock();
      if (work == nullptr) return;
      // The work has its sequence number, so the generation cannot go on
      // without it.
      if (const absl::Status status = client_->Submit(*work); !status.ok())
        SendAbort(absl::StrCat("its worker did not accept a work: ",
                               status.message()));
    }
  }

  void Watch() {
    const auto ready = [this]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
      return stopping_ || new_timeout_.has_value() || abort_.has_value() ||
             must_leave_ || must_renew_;
    };
    absl::Duration silence;
    while (true) {
      mutex_.LockWhenWithTimeout(absl::Condition(&ready), kWatchInterval);
      const bool stopping = stopping_;
      const std::optional<absl::Duration> new_timeout =
          std::exchange(new_timeout_, std::nullopt);
      const std::optional<v1::AbortRequest> abort =
          std::exchange(abort_, std::nullopt);
      const bool must_leave = std::exchange(must_leave_, false);
      must_renew_ = false;
      std::optional<PendingWorks::Overdue> overdue =
          pending_works_.FindOverdue(timeout());
      const bool keep_place = !gives_up_place_;
      const absl::Duration patience =
          overdue.has_value() || quitting_ ? kWorkerGrace : worker_patience();
      if ((quitting_ || pending_works_.size() > 0) && !must_leave &&
          !overdue.has_value())
        overdue.emplace();
      mutex_.Unlock();
      if (stopping) return;

      absl::Status status;
      if (new_timeout.has_value())
        client_->SetTimeout(*new_timeout).IgnoreError();
      if (abort.has_value()) status = client_->Abort(*abort);
      if (must_leave) status = client_->Leave(keep_place);
      if (overdue.has_value() && status.ok()) status = client_->Renew(*overdue);
      silence = absl::IsDeadlineExceeded(status) ? silence + kWorkerGrace
                                                 : absl::ZeroDuration();
      if (silence < patience) continue;
      frozen_ = true;
      return client_->Cancel();
    }
  }

  absl::Status Complete(const v1::Work& done) {
    MUSTER_ASSIGN_OR_RETURN(const Operator* op,
                            Dispatcher::Global().Find(done.operator_()));
    mutex_.Lock();
    PendingWork* work = pending_works_.FindSent(PendingWork::IdOf(
        done.sequence_number(), op->form == Operator::kTransfer));
    mutex_.Unlock();
    if (work == nullptr)
      return absl::InternalError(
          "the worker reported the success of an unknown work");
    MUSTER_RETURN_IF_ERROR(client_->Collect(done, *work));
    mutex_.Lock();
    const std::shared_ptr<PendingWork> removed = pending_works_.Remove(*work);
    mutex_.Unlock();
    Succeed(*work, {FromProto(done.duration()),
                    done.has_source_rank() ? std::optional(done.source_rank())
                                           : std::nullopt});
    return absl::OkStatus();
  }

  v1::Fault FaultOfBrokenStream(const absl::Status& error)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (frozen_) return BlameWorker(v1::Fault::KIND_TIMEOUT, "does not answer");
    if (has_left_)
      return MakeFault(v1::Fault::KIND_LEFT, {seat().top_rank()},
                       "a rank left the group");
    if (absl::IsUnavailable(error) || absl::IsCancelled(error))
      return BlameWorker(
          v1::Fault::KIND_DEAD,
          absl::StrCat("died or is out of reach (", error.message(), ")"));
    return MakeFault(
        v1::Fault::KIND_BROKEN, {seat().top_rank()},
        absl::StrCat("a rank lost track of its works: ", error.message()));
  }

  void Follow() {
    std::thread watcher(&GrpcMembership::Watch, this);
    std::thread sender;
    std::optional<v1::Fault> fault;
    const absl::Status status =
        client_->Follow([&](const v1::FollowResponse& event) {
          if (!sender.joinable()) {
            sender = std::thread(&GrpcMembership::SendWorks, this);
            followed_.Notify();
          } else if (event.has_options()) {
            timeout_ns_ =
                absl::ToInt64Nanoseconds(FromProto(event.options().timeout()));
          }
          if (event.has_end()) fault = event.end();
          return event.has_work() ? Complete(event.work()) : absl::OkStatus();
        });
    if (!sender.joinable()) followed_.Notify();

    mutex_.Lock();
    stopping_ = true;
    mutex_.Unlock();
    // No work may end while its tensors are being read.
    client_->Cancel();
    if (sender.joinable()) sender.join();

    mutex_.Lock();
    if (!fault.has_value()) fault = FaultOfBrokenStream(status);
    const WorkList failed = MarkEnded(*fault);
    mutex_.Unlock();
    Fail(failed, *fault);
    watcher.join();
    ended_.Notify();
    if (!status.ok()) return;
    if (seat().has_elasticity()) Linger();
    // Frees what the worker still holds.
    client_->Leave(/*keep_place=*/false).IgnoreError();
  }

  void Linger() {
    while (true) {
      const bool over = mutex_.LockWhenWithTimeout(
          absl::Condition(&gives_up_place_), kLingeringLease / 5);
      mutex_.Unlock();
      if (over) return;
      client_->Renew({}).IgnoreError();
    }
  }

  const std::unique_ptr<CollectivesClient> client_;
  std::atomic<int64_t> timeout_ns_;
  std::atomic<bool> frozen_ = false;
  absl::Notification followed_;
  absl::Notification ended_;

  // The messages that the watching thread must send to the worker.
  std::optional<absl::Duration> new_timeout_ ABSL_GUARDED_BY(mutex_);
  std::optional<v1::AbortRequest> abort_ ABSL_GUARDED_BY(mutex_);
  bool must_leave_ ABSL_GUARDED_BY(mutex_) = false;
  bool must_renew_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_left_ ABSL_GUARDED_BY(mutex_) = false;
  bool gives_up_place_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;

  absl::Mutex leaving_;
  std::thread follow_thread_ ABSL_GUARDED_BY(leaving_);
};

}  // namespace

absl::StatusOr<std::shared_ptr<Membership>> JoinOverGrpc(JoinState join_state) {
  MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<CollectivesClient> client,
                          CollectivesClient::Join(join_state));
  return ForkGuard::Share<Membership>(std::make_unique<GrpcMembership>(
      std::move(join_state), std::move(client)));
}

}  // namespace muster
