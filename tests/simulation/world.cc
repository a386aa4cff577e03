#include "tests/simulation/world.h"

namespace muster::simulation {

World::World(uint64_t seed, Bug bug) : bug_(bug), random_(seed) {
  StartCoordinator();
}

void World::At(absl::Time time, int host, Action action) {
  events_[{time, ++ids_}] = {host, std::move(action)};
}

bool World::Run(absl::Duration limit, const std::function<bool()>& done) {
  for (const absl::Time end = now_ + limit; violation_.empty() && now_ < end;) {
    if (done()) return true;
    auto event = events_.extract(events_.begin());
    now_ = event.key().first;
    if (const int host = event.mapped().first;
        host >= 0 && now_ < cut_until_[host]) {
      event.key().first = cut_until_[host];
      events_.insert(std::move(event));
    } else {
      event.mapped().second();
    }
  }
  return false;
}

void World::StartCoordinator() {
  state_ = std::make_unique<DurableState>([this] { return NewId(); },
                                          Policy{.lease = absl::Seconds(2)});
  for (const auto& [key, value] : disk_) {
    const auto kind = static_cast<RowKind>(key[0]);
    const bool lost =
        (kind == RowKind::kReply && bug_ == Bug::kLosesReplies) ||
        (kind == RowKind::kDecision &&
         (bug_ == Bug::kLosesDecisions || bug_ == Bug::kLosesGroups)) ||
        (kind == RowKind::kGroup && bug_ == Bug::kLosesGroups);
    if (!lost) Require(state_->Load(key, value).ok(), "the stored state loads");
  }
  Tick(++epoch_);
}

void World::Tick(int epoch) {
  if (epoch != epoch_) return;
  Apply(epoch, [](DurableState& state, Step& step) { state.Tick(step); });
  After(absl::Milliseconds(100), [this, epoch] { Tick(epoch); });
}

void World::CrashCoordinator(absl::Duration downtime) {
  if (state_ == nullptr) return;
  // Some of the pending writes reach the disk before the crash, but their
  // replies are never sent.
  const int written = Pick(static_cast<int>(unflushed_.size()) + 1);
  for (int i = 0; i < written; ++i) Write(unflushed_[i].writes);
  unflushed_.clear();
  state_.reset();
  ++epoch_;
  if (bug_ != Bug::kStaysDown) After(downtime, [this] { StartCoordinator(); });
}

void World::Write(const WriteBatch& batch) {
  for (const RowChange& change : batch) {
    disk_.erase(change.key);
    if (change.value.has_value()) disk_[change.key] = *change.value;
  }
}

void World::Apply(int epoch, const StepFunction& function) {
  if (epoch != epoch_ || state_ == nullptr) return;
  Step step = {now_};
  state_->leases.Advance(now_);
  function(*state_, step);
  const auto release = [](Step& done) {
    for (Step::Output& output : std::exchange(done.outputs, {}))
      output(absl::OkStatus());
  };
  if (bug_ == Bug::kRepliesBeforeDurable ||
      (unflushed_.empty() && step.writes.empty()))
    release(step);
  if (step.writes.empty() && step.outputs.empty()) return;
  unflushed_.push_back(std::move(step));
  if (unflushed_.size() > 1) return;
  After(UpTo(stormy_ ? 80 : 5), [this, epoch, release] {
    if (epoch != epoch_) return;
    for (Step& done : std::exchange(unflushed_, {})) {
      Write(done.writes);
      release(done);
    }
  });
}

}  // namespace muster::simulation
