#include "server/coordinator/storage/store_backlog.h"

#include <algorithm>
#include <utility>

namespace muster {
namespace {

// About a thousand small rows.
constexpr int64_t kPartWeight = int64_t{256} << 10;
// A remainder of at most this weight is not worth a separate commit.
constexpr int64_t kRestWeight = kPartWeight / 16;

int64_t WeightOf(const RowChange& change) {
  return 256 + std::ssize(change.key) +
         (change.value.has_value() ? std::ssize(*change.value) : 0);
}

}  // namespace

bool StoreBacklog::Queue::is_heavy() const { return weight > kPartWeight; }

void StoreBacklog::Add(Step& step) {
  auto entry = queues_.end();
  std::vector<Queue*> with_atomic_rows;
  for (const Stage stage :
       {Stage::kPreparation, Stage::kAtomic, Stage::kCleanup}) {
    for (RowChange& change : step.writes) {
      if (change.stage != stage) continue;
      if (const absl::string_view job = JobOfRow(change.key);
          entry == queues_.end() || entry->first != job)
        entry = queues_.try_emplace(std::string(job)).first;
      Queue& queue = entry->second;
      queue.weight += WeightOf(change);
      queue.rows.push_back({std::move(change), stage == Stage::kAtomic});
      if (stage == Stage::kAtomic) with_atomic_rows.push_back(&queue);
    }
    for (Queue* queue : std::exchange(with_atomic_rows, {}))
      queue->rows.back().binds_next = false;
  }
  std::erase_if(step.writes, [](const RowChange& change) {
    return change.stage != Stage::kShared;
  });

  entry = queues_.find(step.store_job);
  if (entry == queues_.end()) return;
  Queue& queue = entry->second;
  for (Step::Output& output : std::exchange(step.outputs, {}))
    queue.outputs.emplace_back(queue.taken + std::ssize(queue.rows),
                               std::move(output));
}

bool StoreBacklog::has_light() const {
  return std::any_of(queues_.begin(), queues_.end(), [](const auto& entry) {
    return !entry.second.is_heavy();
  });
}

const std::string* StoreBacklog::NextHeavy() const {
  const std::string* first = nullptr;
  for (const auto& [job, queue] : queues_) {
    if (!queue.is_heavy()) continue;
    if (job > last_heavy_) return &job;
    if (first == nullptr) first = &job;
  }
  return first;
}

StoreBacklog::Queues::iterator StoreBacklog::TakePart(Queues::iterator entry,
                                                      Load& load) {
  Queue& queue = entry->second;
  const int64_t target = queue.weight - kPartWeight;
  for (bool is_bound = false;
       !queue.rows.empty() &&
       (is_bound || queue.weight > target || queue.weight <= kRestWeight);
       queue.rows.pop_front()) {
    Row& row = queue.rows.front();
    is_bound = row.binds_next;
    queue.weight -= WeightOf(row.change);
    ++queue.taken;
    load.rows.push_back(std::move(row.change));
  }
  for (; !queue.outputs.empty() && queue.outputs.front().first <= queue.taken;
       queue.outputs.pop_front())
    load.outputs.push_back(std::move(queue.outputs.front().second));
  return queue.rows.empty() ? queues_.erase(entry) : std::next(entry);
}

void StoreBacklog::TakeLight(Load& load) {
  for (auto entry = queues_.begin(); entry != queues_.end();)
    entry = entry->second.is_heavy() ? std::next(entry) : TakePart(entry, load);
}

void StoreBacklog::TakeHeavyPart(Load& load) {
  last_heavy_ = *NextHeavy();
  TakePart(queues_.find(last_heavy_), load);
}

std::vector<Step::Output> StoreBacklog::Clear() {
  std::vector<Step::Output> outputs;
  for (auto& [job, queue] : std::exchange(queues_, {})) {
    for (auto& [position, output] : queue.outputs)
      outputs.push_back(std::move(output));
  }
  return outputs;
}

}  // namespace muster
