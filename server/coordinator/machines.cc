#include "server/coordinator/machines.h"

#include <utility>

#include "core/base/log.h"
#include "core/base/secret.h"

namespace muster {
namespace {

// How late a timeout can be noticed.
constexpr absl::Duration kTick = absl::Milliseconds(25);

absl::StatusOr<std::unique_ptr<DurableState>> Load(Storage* storage) {
  auto state = std::make_unique<DurableState>(RandomId);
  if (storage != nullptr) {
    MUSTER_RETURN_IF_ERROR(
        storage->Load([&](absl::string_view key, absl::string_view value) {
          return state->Load(key, value, Now());
        }));
  }
  return state;
}

void FailCalls(DurableState& state, const absl::Status& error, Step& step) {
  state.store.waiting().FailAll(error, step);
  state.rendezvous.FailAll(error, step);
  state.dispatch.FailAll(error, step);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Machines>> Machines::Start(
    std::unique_ptr<Storage> storage) {
  MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<DurableState> state,
                          Load(storage.get()));
  return std::unique_ptr<Machines>(
      new Machines(std::move(storage), std::move(state)));
}

Machines::Machines(std::unique_ptr<Storage> storage,
                   std::unique_ptr<DurableState> state)
    : storage_(std::move(storage)),
      state_(std::move(state)),
      journal_(storage_.get(), [this](const absl::Status& error,
                                      Step& step) { Recover(error, step); }),
      ledger_journal_(nullptr, nullptr),
      clock_(&Machines::KeepTime, this) {}

Machines::~Machines() {
  stopping_.Notify();
  clock_.join();
}

void Machines::FailAll(const absl::Status& error) {
  journal_.Apply([&](Step& step) { FailCalls(*state_, error, step); });
  ledger_journal_.Apply(
      [&](Step& step) { ledger_.waiting().FailAll(error, step); });
}

void Machines::Recover(const absl::Status& error, Step& step) {
  Log(LogLevel::kError,
      "a write failed, so the state is loaded again: ", error.message());
  FailCalls(*state_, error, step);
  absl::StatusOr<std::unique_ptr<DurableState>> state = Load(storage_.get());
  // Serving on would show what may not be durable.
  if (!state.ok()) Die(state.status());
  state_ = *std::move(state);
}

void Machines::KeepTime() {
  while (!stopping_.WaitForNotificationWithTimeout(kTick)) {
    journal_.Apply([&](Step& step) {
      state_->store.waiting().Tick(step);
      state_->rendezvous.Tick(step);
      state_->dispatch.Tick(step);
    });
  }
}

}  // namespace muster
