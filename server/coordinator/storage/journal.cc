#include "server/coordinator/storage/journal.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/base/clock.h"
#include "core/base/log.h"

namespace muster {

// After slow work, such work pauses for this multiple of the time that it took.
constexpr int kRestFactor = 2;
// A job counts as active for this long after a call.
constexpr absl::Duration kActiveTime = absl::Seconds(5);
constexpr absl::Duration kTidyInterval = absl::Seconds(1);

Journal::Journal(Storage* storage,
                 std::function<void(const absl::Status&, Step&)> recover)
    : storage_(storage), recover_(std::move(recover)) {
  if (storage_ != nullptr) committer_ = std::thread(&Journal::CommitLoop, this);
}

Journal::~Journal() {
  if (storage_ == nullptr) return;
  {
    absl::MutexLock lock(&mutex_);
    stopping_ = true;
    more_to_commit_.Signal();
  }
  committer_.join();
}

void Journal::Apply(absl::FunctionRef<void(Step&)> step_function) {
  absl::MutexLock lock(&mutex_);
  Step step = {Now()};
  step_function(step);
  Hold(std::move(step));
  Release();
}

void Journal::Hold(Step step) {
  for (const std::string& warning : step.warnings)
    LogLine(LogLevel::kWarning, warning);
  if (storage_ != nullptr) {
    const bool writes = !step.writes.empty();
    backlog_.Add(step);
    if (!step.store_job.empty() || !step.writes.empty())
      NoteActivity(step.store_job, step.now);
    if (!step.writes.empty() || (storage_->shared() && !step.outputs.empty())) {
      std::move(step.writes.begin(), step.writes.end(),
                std::back_inserter(batch_));
      commit_is_due_ = true;
    }
    if (writes || commit_is_due_) more_to_commit_.Signal();
  }
  const uint64_t commits = commits_started_ + (commit_is_due_ ? 1 : 0);
  for (Step::Output& output : step.outputs)
    held_.push_back({commits, absl::OkStatus(), std::move(output)});
}

void Journal::Release() {
  if (std::exchange(releasing_, true)) return;
  while (!held_.empty() && held_.front().commits <= commits_over_) {
    Held held = std::move(held_.front());
    held_.pop_front();
    mutex_.Unlock();
    held.output(held.durable);
    held.output = nullptr;
    mutex_.Lock();
  }
  releasing_ = false;
}

void Journal::NoteActivity(const std::string& job, absl::Time now) {
  if (job != active_job_) {
    active_job_ = job;
    other_active_time_ = active_time_;
  }
  active_time_ = now;
}

absl::Time Journal::NextTurnOf(const std::string* job) const {
  if (stopping_) return absl::InfinitePast();
  const absl::Time others =
      job != nullptr && *job == active_job_ ? other_active_time_ : active_time_;
  return std::min(rest_until_, others + kActiveTime);
}

void Journal::CommitLoop() {
  absl::MutexLock lock(&mutex_);
  while (commit_is_due_ || !backlog_.empty() || !stopping_) {
    const std::string* heavy = backlog_.NextHeavy();
    const absl::Time turn = heavy != nullptr
                                ? NextTurnOf(heavy)
                                : std::max(next_tidy_, NextTurnOf(nullptr));
    const bool is_turn = turn <= Now();
    const bool is_due = commit_is_due_ || backlog_.has_light();
    if (is_due || (is_turn && heavy != nullptr))
      Commit(/*with_heavy_part=*/is_turn && heavy != nullptr);
    if (is_turn && heavy == nullptr) Tidy();
    if (!is_due && !is_turn)
      more_to_commit_.WaitWithTimeout(&mutex_, turn - Now());
  }
}

void Journal::Commit(bool with_heavy_part) {
  StoreBacklog::Load load = {std::exchange(batch_, {})};
  backlog_.TakeLight(load);
  if (with_heavy_part) backlog_.TakeHeavyPart(load);
  commit_is_due_ = false;
  ++commits_started_;
  for (Step::Output& output : load.outputs)
    held_.push_back({commits_started_, absl::OkStatus(), std::move(output)});
  mutex_.Unlock();
  const absl::Time start = Now();
  const absl::Status status = storage_->Commit(std::exchange(load.rows, {}));
  const absl::Time end = Now();
  mutex_.Lock();
  ++commits_over_;
  if (with_heavy_part) rest_until_ = end + kRestFactor * (end - start);
  next_tidy_ = std::min(next_tidy_, end + kTidyInterval);
  if (!status.ok()) VoidAll(status);
  Release();
}

void Journal::Tidy() {
  mutex_.Unlock();
  const absl::Time start = Now();
  const bool has_more = storage_->Tidy();
  const absl::Time end = Now();
  mutex_.Lock();
  rest_until_ = end + kRestFactor * (end - start);
  next_tidy_ = has_more ? end : absl::InfiniteFuture();
}

// Fails all pending outputs after a failed commit. Later steps built on changes
// that may be lost, so their writes are discarded too.
void Journal::VoidAll(const absl::Status& error) {
  const absl::Status lost = absl::UnavailableError(error.message());
  batch_.clear();
  commit_is_due_ = false;
  for (Held& held : held_) {
    if (held.commits >= commits_over_)
      held = {commits_over_, lost, std::move(held.output)};
  }
  for (Step::Output& output : backlog_.Clear())
    held_.push_back({commits_over_, lost, std::move(output)});
  Step step = {Now()};
  recover_(error, step);
  Hold(std::move(step));
}

}  // namespace muster
