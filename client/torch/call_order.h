#ifndef MUSTER_CLIENT_TORCH_CALL_ORDER_H_
#define MUSTER_CLIENT_TORCH_CALL_ORDER_H_

#include <chrono>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "client/torch/call_origins.h"
#include "client/torch/operation.h"

namespace muster::adapter {

// Hands the calls of a process to Muster in an order that is the same on every
// rank, although the callbacks of futures run whenever their works end.
//
// A callback may start a collective, as PowerSGD's DDP hook does. If its future
// is complete, torch runs it at once, so that collective comes before the
// program's next one. It must come there on the other ranks too, where the
// future may still be pending. Therefore a pending future with callbacks has a
// "place" in a queue. Later collectives are held behind that place until the
// callbacks have returned, and the callbacks' own calls go in just before it:
//
//   all_reduce(a).then(f); all_reduce(b)    the queue is: [a's place] b
//   a ends, and f calls all_reduce(c)       c starts; [a's place] b
//   f returns                               b starts
//
// No caller is blocked. A group runs one collective at a time anyway, so
// holding the next one back costs only the callbacks' own time.
//
// A "position" is a number that counts the program's calls and callbacks. One
// future can run several callbacks that were added at different times. Before
// each runs, the place moves back to that callback's position, which releases
// the calls that the program made in between.
//
// Some calls cannot be held without the risk of a deadlock, such as those of
// another group. CallOrigins makes sure that these never meet the wrong call.
//
// A staged call keeps a place in the same way, until its results are copied.
//
// Thread-safe. It never needs the GIL while it holds its lock.
class CallOrder {
 public:
  using Operations = std::vector<std::shared_ptr<Operation>>;

  // Marks the thread that runs the callbacks of an operation's future.
  class CallbackScope {
   public:
    explicit CallbackScope(const Operation& operation);
    ~CallbackScope();
    static bool active();

   private:
    const Operation* const outer_;
  };

  // Returns the process's instance. A forked child starts with an empty one.
  static CallOrder& Global();

  // Starts `operation`, now or when its turn has come, and keeps it until
  // Remove().
  void Add(const std::shared_ptr<Operation>& operation);
  // The program has got the operation's future, which is pending.
  void AddFuture(Operation& operation);
  // The operation has ended, and so have its callbacks.
  void Remove(Operation& operation);

  // The program is about to add a Python callback to a future, which need not
  // be Muster's. Returns the callback's id.
  int64_t AddCallback();
  // These two bracket that callback, on the thread that runs it.
  void EnterCallback(int64_t id);
  void LeaveCallback();
  // The callback has been freed, whether or not it has run.
  void DropCallback(int64_t id);

  // Starts the held calls of groups that have ended, so that they fail.
  void Recheck();
  // Ends the group of an operation that is held, if the queue has not moved
  // for longer than its timeout. A thread has waited for it from `since`.
  void FailIfStuck(const Operation& operation,
                   std::chrono::steady_clock::time_point since);

  // Whether a call that has not ended uses the storage of `tensor`.
  bool IsInUse(const at::Tensor& tensor);
  // Waits for the collectives of `group`, or of all groups if it is null.
  void AwaitCollectives(const Group* group);

 private:
  struct Entry {
    enum Kind : uint8_t { kHeld, kStarting, kWriteBack, kCallbacks };
    Kind kind;
    Operation* operation;
    // Never decreases along the queue.
    int64_t position;
  };
  using Queue = std::list<Entry>;

  Operations CollectivesOf(const Group* group);
  void ReservePlaces();
  Queue::iterator PlaceOfThisThread();
  void MoveToRunningCallback(Queue::iterator place);
  void NoteStart(Queue::iterator entry);
  static bool Conflicts(const Operation& earlier, const Operation& later);
  static bool Blocks(const Entry& earlier, const Operation& later);
  bool MustWait(Queue::iterator entry, Operations& to_watch);
  void StartReady(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  // In the order of Add(). All other members point into this.
  std::list<std::shared_ptr<Operation>> in_flight_;
  // The operations that have a pending future but no place yet, in the order of
  // AddFuture().
  std::vector<Operation*> futures_;
  Queue queue_;
  CallOrigins origins_;
  int64_t last_position_ = 0;
  // When an operation that had an entry last ended.
  std::chrono::steady_clock::time_point progress_;
};

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_CALL_ORDER_H_
