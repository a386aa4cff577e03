#include "server/coordinator/state/base/wait_list.h"

#include <vector>

namespace muster {

constexpr size_t kMaxWaiters = 262144;

void WaitList::Start(uint64_t id, Waiter waiter, Step& step) {
  if (step.overflows()) return waiter.fail(Step::Overflow(), step);
  std::optional<Blocked> blocked = waiter.retry(step);
  if (!blocked.has_value()) return;
  if (waiter.deadline <= step.now) return waiter.fail(waiter.overdue(), step);
  if (waiters_.size() >= kMaxWaiters) {
    return waiter.fail(absl::ResourceExhaustedError(absl::StrCat(
                           kMaxWaiters, " calls are waiting already")),
                       step);
  }
  waiter.on = *std::move(blocked);
  by_topic_.emplace(waiter.on.topic, waiter.on.level, id);
  by_deadline_.emplace(waiter.deadline, id);
  waiters_.emplace(id, std::move(waiter));
}

WaitList::Waiter WaitList::Remove(uint64_t id) {
  Waiter waiter = std::move(waiters_.extract(id).mapped());
  by_topic_.erase({waiter.on.topic, waiter.on.level, id});
  by_deadline_.erase({waiter.deadline, id});
  return waiter;
}

bool WaitList::IsAwaited(const std::string& topic) const {
  const auto first = by_topic_.lower_bound({topic, Blocked().level, 0});
  return first != by_topic_.end() && std::get<0>(*first) == topic;
}

void WaitList::Wake(const std::string& topic, Step& step, int64_t level) {
  std::vector<uint64_t> woken;
  const auto end = by_topic_.upper_bound(
      {topic, level, std::numeric_limits<uint64_t>::max()});
  for (auto entry = by_topic_.lower_bound({topic, Blocked().level, 0});
       entry != end; ++entry)
    woken.push_back(std::get<2>(*entry));
  for (const uint64_t id : woken) Start(id, Remove(id), step);
}

void WaitList::Tick(Step& step) {
  while (!by_deadline_.empty() && by_deadline_.begin()->first <= step.now) {
    const Waiter waiter = Remove(by_deadline_.begin()->second);
    waiter.fail(waiter.overdue(), step);
  }
}

void WaitList::Fail(uint64_t id, const absl::Status& error, Step& step) {
  if (waiters_.contains(id)) Remove(id).fail(error, step);
}

void WaitList::FailAll(const absl::Status& error, Step& step) {
  while (!by_deadline_.empty()) Fail(by_deadline_.begin()->second, error, step);
}

}  // namespace muster
