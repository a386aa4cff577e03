#ifndef MUSTER_INTERNAL_CALLBACK_ORDER_H_
#define MUSTER_INTERNAL_CALLBACK_ORDER_H_

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

// This file orders the collectives that callbacks start. Callbacks run
// concurrently, and in a different order on each rank. But all ranks add their
// callbacks in the same order, so that order is used for the collectives.
//
// A callback takes a ticket when it is added, and holds it until it returns.
// Before it starts a collective, it waits until its ticket is the first of its
// list. A callback that starts no collective never waits. If a callback adds
// another callback, the new ticket is placed just before its own, so the outer
// callback can wait for the inner one.
//
// Everything here is thread-safe.
namespace muster {

class CallbackTicket;

// An ordered list of tickets. A group has one list for the callbacks of its
// collectives, and one for the callbacks of its transfers.
class CallbackList {
 public:
  // The group whose works the callbacks were added to.
  struct Source {
    std::string group;
    int64_t generation = 0;
    bool transfers = false;
    // The id of its top group's generation.
    std::string top_id;
    // For a subgroup, its ranks' numbers in the top group, ascending.
    std::vector<int> top_ranks;
  };

  // The tickets of a subgroup are also in `all_subgroups`, the list that it
  // shares with the other subgroups of its top group.
  explicit CallbackList(Source source,
                        std::shared_ptr<CallbackList> all_subgroups = nullptr)
      : source_(std::move(source)), all_subgroups_(std::move(all_subgroups)) {}

  const Source& source() const { return source_; }
  const std::shared_ptr<CallbackList>& all_subgroups() const {
    return all_subgroups_;
  }

  // Returns the tag of the first ticket, or std::nullopt if the list is empty.
  std::optional<int64_t> first_tag() const;

  // Called at the start and at the end of each collective that one of the
  // list's callbacks starts.
  void BeginCollective();
  void EndCollective();
  // Returns when the list last made progress, which is when its first ticket or
  // a collective ended. While a collective is pending, returns the current
  // time, because the collective has its own timeout.
  absl::Time last_progress() const;

 private:
  friend CallbackTicket;

  const Source source_;
  const std::shared_ptr<CallbackList> all_subgroups_;
  std::list<CallbackTicket*> tickets_;
  int64_t collectives_ = 0;
  absl::Time last_progress_ = absl::InfinitePast();
};

// One callback's place in the order. It must be owned by a shared_ptr.
class CallbackTicket : public std::enable_shared_from_this<CallbackTicket> {
 public:
  // Inserts the ticket just before this thread's current ticket if there is
  // one, and otherwise at the end of `list`. If `list` is null too, the ticket
  // has no effect.
  explicit CallbackTicket(std::shared_ptr<CallbackList> list, int64_t tag = 0);
  CallbackTicket(const CallbackTicket&) = delete;
  CallbackTicket& operator=(const CallbackTicket&) = delete;
  ~CallbackTicket() { End(); }

  // Returns this thread's current ticket, or null.
  static CallbackTicket* Current();

  const std::shared_ptr<CallbackList>& list() const { return list_; }
  int64_t tag() const { return tag_; }

  // Makes this the current ticket of the calling thread, which must later call
  // End().
  void Begin();
  // Removes the ticket from its lists. Calls after the first are ignored.
  void End();
  // Runs `callback` through RunCallback, between Begin() and End().
  absl::Status Start(std::function<void()> callback);

  // Returns whether the ticket has become the first of `list` within `timeout`.
  // `list` must be list() or its all_subgroups().
  bool AwaitTurn(const CallbackList& list, absl::Duration timeout) const;

 private:
  // Does nothing if another thread has taken the callback.
  void Run();

  const std::shared_ptr<CallbackList> list_;
  const int64_t tag_;
  struct Place {
    CallbackList* list = nullptr;
    std::list<CallbackTicket*>::iterator position;
  };
  // The ticket's positions in list() and in that list's all_subgroups().
  std::array<Place, 2> places_;
  // Holds the callback from Start() until a thread takes it to run it.
  std::function<void()> callback_;
  bool wants_thread_ = false;
};

}  // namespace muster

#endif  // MUSTER_INTERNAL_CALLBACK_ORDER_H_
