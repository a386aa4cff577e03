#ifndef MUSTER_CLIENT_TORCH_CALL_ORIGINS_H_
#define MUSTER_CLIENT_TORCH_CALL_ORIGINS_H_

#include <c10/util/SmallVector.h>

#include <cstdint>
#include <map>
#include <thread>
#include <vector>

namespace muster::adapter {

// Gives each collective an id of the callback that started it (see
// muster.v1.CallOrigin). If CallOrder could not keep the order, the workers
// compare these ids, and fail the collective instead of combining unrelated
// tensors.
//
// The "program order" of calls and callbacks is the order that they would have
// if each callback ran as soon as it was added. It is the same on all ranks. A
// collective is "reordered" if it starts before something that precedes it in
// that order, or after something that follows it.
//
// CallOrder's lock protects this class. The callbacks that a thread is in are
// thread-local.
class CallOrigins {
 public:
  // A place in the program order. The steps of a callback extend its own path.
  using Path = c10::SmallVector<int64_t, 2>;

  // A group's count of collectives, the thread that started the latest one, and
  // how many callbacks that thread had added by then.
  struct Mark {
    int64_t collectives = 0;
    std::thread::id thread;
    int64_t callbacks = 0;
  };

  // What is kept for each group.
  struct GroupHistory {
    GroupHistory();

    const int64_t id;
    // Counts the collectives that were started outside Python callbacks.
    Mark mark;
    // The latest path among the collectives that have started.
    Path latest;
  };

  struct Origin {
    Path path;
    uint64_t id = 0;
  };

  // Whether `a` comes before `b` in the program order. False if either path is
  // a prefix of the other.
  static bool Precedes(const Path& a, const Path& b);

  // Notes a new Python callback, and returns its id. `position` is CallOrder's.
  int64_t AddCallback(int64_t position);
  // These two bracket the callback, on the thread that runs it.
  static void EnterCallback(int64_t id);
  void LeaveCallback();
  // For a callback that will never run. Does nothing if it has returned.
  void DropCallback(int64_t id) { callbacks_.erase(id); }

  // The position of the Python callback that this thread is in, or else 0.
  int64_t RunningPosition();

  // Notes a collective that this thread makes. `in_callback` is needed for the
  // callbacks that C++ code adds, which are otherwise unknown.
  Origin AddCollective(GroupHistory& group, int64_t position, bool in_callback);
  // Notes that the collective starts, and returns whether it is reordered.
  bool StartCollective(GroupHistory& group, const Path& path) const;

 private:
  struct Callback {
    Path path;
    int64_t position;
    // The thread that added the outermost callback, and how many it had added.
    std::thread::id thread;
    int64_t number;
    // Tells apart the callbacks inside that outermost one.
    uint64_t nesting = 0;
    // The marks at the time when it was added, for the groups whose marks have
    // changed since.
    std::map<int64_t, Mark> marks;
    int64_t steps = 0;
    int64_t inner_callbacks = 0;
  };

  Callback* Running();

  // The callbacks that have not returned, by id.
  std::map<int64_t, Callback> callbacks_;
};

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_CALL_ORIGINS_H_
