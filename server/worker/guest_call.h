#ifndef MUSTER_SERVER_WORKER_GUEST_CALL_H_
#define MUSTER_SERVER_WORKER_GUEST_CALL_H_

#include <atomic>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "core/base/thread_limit.h"
#include "grpcpp/support/server_callback.h"
#include "proto/rpc/rpc.h"
#include "server/worker/reception.h"

namespace muster {

inline absl::Duration WaitOf(const v1::SubmitRequest& request) {
  return request.wait() ? absl::InfiniteDuration() : absl::ZeroDuration();
}

// A call of the Collectives service, as any kind of gRPC reactor. It owns
// itself, and holds no thread while it waits.
template <typename Reactor>
class GuestCall : public Reactor {
 public:
  explicit GuestCall(Reception& reception)
      : reception_(reception), ticket_(reception.NewTicket()) {}

  void End(const absl::Status& status) { this->Finish(ToGrpc(status)); }

  // Goes on in a thread that may take its time.
  void Offload(absl::AnyInvocable<void()> rest) {
    if (!reception_.decoders().Run(std::move(rest))) End(ThreadLimitError());
  }

  // Must come before anything below.
  void Name(GuestName name) {
    absl::MutexLock lock(&mutex_);
    name_ = std::move(name);
  }

  // Waits for a work, and ends the call with its error. `use` gets any other,
  // and ends the call.
  template <typename Use>
  void AwaitWork(int64_t id, absl::Duration timeout, Use use) {
    Wait([&] {
      reception_.AwaitWork(
          ticket_, name(), id, timeout,
          [this, timeout, use](const absl::StatusOr<GuestWork>& work) {
            // A call that only looks gets a failed work as it is.
            const absl::Status status =
                !work.ok() || timeout == absl::ZeroDuration() ? work.status()
                                                              : work->error;
            status.ok() ? use(*work) : End(status);
          });
    });
  }

  // The same for a call that ends by putting the work into `message`.
  void ReturnWork(int64_t id, absl::Duration timeout, v1::Work& message) {
    AwaitWork(id, timeout, [this, id, &message](const GuestWork& work) {
      message = work.ToProto();
      if (!work.pending() && !message.outputs_omitted()) MarkRead(id);
      End(absl::OkStatus());
    });
  }

  void OnCancel() override {
    *cancelled_ = true;
    reception_.Release(ticket_, name());
  }

  void OnDone() override {
    reception_.Release(ticket_, name());
    delete this;
  }

 protected:
  Reception& reception() const { return reception_; }
  Guest::Ticket ticket() const { return ticket_; }
  GuestName name() {
    absl::MutexLock lock(&mutex_);
    return name_;
  }

  void MarkRead(int64_t id) {
    reception_.Tell(name(), [id](Guest& guest) { guest.works().MarkRead(id); });
  }

  // Calls `start`, which starts a wait at the reception. That can end the call,
  // and a cancellation can overtake it.
  template <typename Start>
  void Wait(Start start) {
    Reception& reception = reception_;
    const Guest::Ticket ticket = ticket_;
    const std::shared_ptr<const std::atomic<bool>> cancelled = cancelled_;
    GuestName guest = name();
    start();
    if (*cancelled) reception.Release(ticket, std::move(guest));
  }

 private:
  Reception& reception_;
  const Guest::Ticket ticket_;
  const std::shared_ptr<std::atomic<bool>> cancelled_ =
      std::make_shared<std::atomic<bool>>();
  absl::Mutex mutex_;
  GuestName name_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_GUEST_CALL_H_
