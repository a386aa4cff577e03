// Callbacks of works.

#include <memory>
#include <utility>

#include "client/c/boundary.h"
#include "client/cpp/fork_guard.h"

muster_error* muster_work_on_done(const muster_work* work,
                                  void (*callback)(void* argument),
                                  void* argument) {
  return muster::Attempt([&]() -> absl::Status {
    if (callback == nullptr) return muster::Invalid("callback is NULL");
    MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<muster::CallbackReservation> made,
                            muster::CallbackReservation::Make());
    // In a forked child, this wait fails a work of the parent, which would
    // otherwise never end.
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
