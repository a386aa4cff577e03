#include "server/coordinator/journal.h"

#include <iterator>
#include <utility>

#include "core/base/clock.h"
#include "core/base/log.h"

namespace muster {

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
  if (storage_ != nullptr &&
      (!step.writes.empty() || (storage_->shared() && !step.outputs.empty()))) {
    std::move(step.writes.begin(), step.writes.end(),
              std::back_inserter(batch_));
    commit_is_due_ = true;
    more_to_commit_.Signal();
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

void Journal::CommitLoop() {
  absl::MutexLock lock(&mutex_);
  while (commit_is_due_ || !stopping_) {
    if (!std::exchange(commit_is_due_, false)) {
      more_to_commit_.Wait(&mutex_);
      continue;
    }
    const WriteBatch batch = std::exchange(batch_, {});
    ++commits_started_;
    mutex_.Unlock();
    const absl::Status status = storage_->Commit(batch);
    mutex_.Lock();
    ++commits_over_;
    if (!status.ok()) {
      // Later steps built on what may be lost, so they are void too.
      batch_.clear();
      commit_is_due_ = false;
      for (Held& held : held_) {
        if (held.commits >= commits_over_)
          held = {commits_over_, absl::UnavailableError(status.message()),
                  std::move(held.output)};
      }
      Step step = {Now()};
      recover_(status, step);
      Hold(std::move(step));
    }
    Release();
  }
}

}  // namespace muster
