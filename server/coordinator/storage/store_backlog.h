#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_STORE_BACKLOG_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_STORE_BACKLOG_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "server/coordinator/state/base/step.h"

namespace muster {

// Holds the changes to the jobs' stores that are not yet part of a commit, and
// the outputs that wait for them. Each job has its own queue.
//
// A queue is heavy if it holds more than a commit can write in a few
// milliseconds, and light otherwise. A commit takes all light queues, and at
// most one part of one heavy queue. Not thread-safe.
class StoreBacklog {
 public:
  // The rows of one commit, and the outputs that may run after it.
  struct Load {
    WriteBatch rows;
    std::vector<Step::Output> outputs;
  };

  // Moves a step's changes here, except those of Stage::kShared. Moves its
  // outputs too, if they have to wait for a queue.
  void Add(Step& step);

  bool empty() const { return queues_.empty(); }
  bool has_light() const;
  // The job whose heavy queue is next in turn, or null.
  const std::string* NextHeavy() const;

  void TakeLight(Load& load);
  // There must be a heavy queue.
  void TakeHeavyPart(Load& load);
  // Drops all changes, and returns the outputs.
  std::vector<Step::Output> Clear();

 private:
  struct Row {
    RowChange change;
    // Whether the next row must be in the same commit.
    bool binds_next;
  };
  struct Queue {
    bool is_heavy() const;

    std::deque<Row> rows;
    int64_t weight = 0;
    int64_t taken = 0;
    // Each output is released once `taken` reaches its number.
    std::deque<std::pair<int64_t, Step::Output>> outputs;
  };
  using Queues = std::map<std::string, Queue, std::less<>>;

  // Returns the next queue.
  Queues::iterator TakePart(Queues::iterator entry, Load& load);

  Queues queues_;
  std::string last_heavy_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_STORE_BACKLOG_H_
