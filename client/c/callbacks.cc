// Callbacks of works, and their tickets.

#include <memory>
#include <utility>

#include "client/c/boundary.h"
#include "client/cpp/common/fork_guard.h"

// NOLINTNEXTLINE(readability-identifier-naming)
struct muster_ticket {
  std::shared_ptr<muster::CallbackTicket> ticket;
};

muster_error* muster_work_on_done(const muster_work* work,
                                  void (*callback)(void* argument),
                                  void* argument) {
  return muster::Attempt([&]() -> absl::Status {
    if (callback == nullptr) return muster::Invalid("callback is NULL");
    MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<muster::CallbackReservation> made,
                            muster::CallbackReservation::Make());
    // In a forked child, this wait fails a work that was inherited from the
    // parent. That work would otherwise never end.
    work->work.Wait(absl::ZeroDuration()).IgnoreError();
    work->work.GetFuture().OnReady(
        [reservation = muster::ForkGuard::Share(std::move(made)),
         guard = muster::ForkGuard(), callback,
         argument](const auto& /*result*/) {
          // A child does not call its parent's callbacks.
          if (!guard.in_child())
            reservation->Run([callback, argument] { callback(argument); });
        });
    return absl::OkStatus();
  });
}

muster_error* muster_ticket_take(const muster_work* work, int64_t tag,
                                 muster_ticket** ticket) {
  return muster::Attempt([&]() -> absl::Status {
    if (tag < 0)
      return muster::Invalid("tag is ", tag, "; it must be 0 or more");
    *ticket = new muster_ticket{std::make_shared<muster::CallbackTicket>(
        work->work.callback_list(), tag)};
    return absl::OkStatus();
  });
}

void muster_ticket_begin(muster_ticket* ticket) { ticket->ticket->Begin(); }

void muster_ticket_end(muster_ticket* ticket) { ticket->ticket->End(); }

int64_t muster_ticket_first_tag(const muster_ticket* ticket) {
  const std::shared_ptr<muster::CallbackList>& list = ticket->ticket->list();
  return list == nullptr ? -1 : list->first_tag().value_or(-1);
}

void muster_ticket_free(muster_ticket* ticket) { delete ticket; }
