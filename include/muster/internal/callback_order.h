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

// Callbacks run at the same time, and in a different order on each rank. But
// all ranks add them in the same order, so the collectives that they start
// follow that order.
//
// A callback takes a ticket when it is added, and holds it until it returns.
// Before it starts a collective, it waits until its ticket is the first of its
// list. A callback that starts no collective never waits. A callback that is
// added inside another goes just before that one, which may then wait for it.
//
// Everything here is thread-safe.
namespace muster {

class CallbackTicket;

// The tickets for the callbacks of one group's collectives, or of its
// transfers.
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

  // The tag of the first ticket, if there is any.
  std::optional<int64_t> first_tag() const;

  // These two surround each collective that one of its callbacks starts.
  void BeginCollective();
  void EndCollective();
  // When a first ticket or a collective last ended. While a collective is under
  // way, which has a timeout of its own, this is the present.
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
  // Goes to the end of `list`, or just before the ticket that is in force on
  // this thread. With neither, the ticket has no effect.
  explicit CallbackTicket(std::shared_ptr<CallbackList> list, int64_t tag = 0);
  CallbackTicket(const CallbackTicket&) = delete;
  CallbackTicket& operator=(const CallbackTicket&) = delete;
  ~CallbackTicket() { End(); }

  // The ticket that is in force on this thread, or null.
  static CallbackTicket* Current();

  const std::shared_ptr<CallbackList>& list() const { return list_; }
  int64_t tag() const { return tag_; }

  // Puts the ticket in force on this thread, which must then call End().
  void Begin();
  // Takes it out of its lists. Only the first call counts.
  void End();
  // Calls `callback` between those two, through RunCallback.
  absl::Status Start(std::function<void()> callback);

  // Returns whether the ticket has become the first of `list` within `timeout`.
  // That is list(), or its all_subgroups().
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
  // In list(), and in its all_subgroups().
  std::array<Place, 2> places_;
  // From Start() until a thread takes it.
  std::function<void()> callback_;
  bool wants_thread_ = false;
};

}  // namespace muster

#endif  // MUSTER_INTERNAL_CALLBACK_ORDER_H_
