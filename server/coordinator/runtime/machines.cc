#include "server/coordinator/runtime/machines.h"

#include <algorithm>
#include <utility>

#include "core/base/log.h"
#include "core/base/secret.h"

namespace muster {
namespace {

// How often timeouts are checked.
constexpr absl::Duration kTick = absl::Milliseconds(25);
constexpr absl::Duration kSweepInterval = absl::Seconds(10);
// How long writes are refused after a write has found the disk full. Every
// write that fails in storage causes a reload of the state.
constexpr absl::Duration kFullDiskPause = absl::Seconds(2);

absl::StatusOr<std::unique_ptr<DurableState>> Load(Storage* storage,
                                                   const Policy& policy) {
  auto state = std::make_unique<DurableState>(RandomId, policy);
  if (storage != nullptr) {
    MUSTER_RETURN_IF_ERROR(
        storage->Load([&](absl::string_view key, absl::string_view value) {
          return state->Load(key, value);
        }));
  }
  return state;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Machines>> Machines::Start(
    std::unique_ptr<Storage> storage, const Policy& policy) {
  MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<DurableState> state,
                          Load(storage.get(), policy));
  return std::unique_ptr<Machines>(
      new Machines(std::move(storage), policy, std::move(state)));
}

Machines::Machines(std::unique_ptr<Storage> storage, const Policy& policy,
                   std::unique_ptr<DurableState> state)
    : storage_(std::move(storage)),
      policy_(policy),
      state_(std::move(state)),
      journal_(storage_.get(), [this](const absl::Status& error,
                                      Step& step) { Recover(error, step); }),
      ledger_journal_(nullptr, nullptr),
      clock_(&Machines::KeepTime, this) {}

Machines::~Machines() {
  stopping_.Notify();
  clock_.join();
}

void Machines::Confirm(Step::Output output) {
  if (storage_ == nullptr || !storage_->shared())
    return output(absl::OkStatus());
  journal_.Apply(
      [&](Step& step) { step.outputs.push_back(std::move(output)); });
}

void Machines::FailAll(const absl::Status& error) {
  Apply<DurableState>(
      [&](DurableState& state, Step& step) { state.FailAll(error, step); });
  Apply<LedgerMachine>([&](LedgerMachine& ledger, Step& step) {
    ledger.waiting().FailAll(error, step);
  });
}

void Machines::Recover(const absl::Status& error, Step& step) {
  state_->FailAll(absl::UnavailableError(error.message()), step);
  absl::StatusOr<std::unique_ptr<DurableState>> state =
      Load(storage_.get(), policy_);
  // If the reload fails, continuing to serve could expose data that is not
  // durable, so the process exits. With shared storage that is not necessary:
  // it fails all further commits, and the replica steps down.
  if (!state.ok()) return storage_->shared() ? void() : Die(state.status());
  Log(LogLevel::kError,
      "a write failed, so the state was loaded again: ", error.message());
  const std::unique_ptr<DurableState> earlier =
      std::exchange(state_, *std::move(state));
  state_->jobs.ContinueFrom(earlier->jobs);
  state_->replies.ContinueFrom(earlier->replies);
  if (!absl::IsResourceExhausted(error)) return;
  // Keep accepting deletions, so that they get a commit without other writes.
  // If the failed commit already had only deletions, refuse them too.
  const bool deletions_failed = !earlier->replies.Writable(step.now).ok();
  state_->replies.RefuseWrites(error, Now() + kFullDiskPause, deletions_failed);
  if (!deletions_failed) next_sweep_ = absl::InfinitePast();
}

void Machines::KeepTime() {
  const absl::Duration sweep_interval = std::min(
      {kSweepInterval, policy_.keep_jobs / 4, policy_.keep_leftovers / 4});
  while (!stopping_.WaitForNotificationWithTimeout(kTick)) {
    std::vector<std::string> expired;
    Apply<DurableState>([&](DurableState& state, Step& step) {
      state.Tick(step);
      if (step.now < next_sweep_) return;
      next_sweep_ = step.now + sweep_interval;
      expired = state.jobs.Sweep(calls_.TakeUsed(), step);
    });
    for (const std::string& job : expired) {
      Log(LogLevel::kInfo, "removing the expired data of job ", Quoted(job),
          ", which is no longer in use");
      Apply<LedgerMachine>(
          [&](LedgerMachine& ledger, Step&) { ledger.Forget(job); });
    }
  }
}

}  // namespace muster
