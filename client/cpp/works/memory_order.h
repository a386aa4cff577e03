#ifndef MUSTER_CLIENT_CPP_WORKS_MEMORY_ORDER_H_
#define MUSTER_CLIENT_CPP_WORKS_MEMORY_ORDER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "core/tensor/footprint.h"

namespace muster {

// Makes the works of a process that share memory take effect in the order in
// which they were submitted, whatever their groups. A work has its turn once no
// earlier work is pending that writes a byte which it uses, or uses a byte
// which it writes. Thread-safe.
class MemoryOrder {
 public:
  class User;

  // The process's own. A forked child starts with an empty one.
  static MemoryOrder& Global();

  // Returns true if `user` has its turn at once. Otherwise OnTurn() or
  // OnInputFailed() follows. It must be released or failed in the end.
  bool Enter(const std::shared_ptr<User>& user);

  // `user` has succeeded, and touches its memory no more.
  void Release(User& user);

  // `users` have failed, touch their memory no more, and have left what they
  // were to write undefined.
  void Fail(absl::Span<User* const> users, absl::string_view why);

 private:
  struct Use;
  // The bit width of the length, the first byte, the byte after the last,
  // whether it is written, and the user's ticket. With the lengths sorted by
  // width, a search knows how far back to look for a range that reaches it.
  using Key = std::tuple<int, int64_t, int64_t, bool, uint64_t>;
  using Index = std::multimap<Key, const Use*>;

  struct Use {
    User* user;
    Footprint footprint;
    bool reads;
    bool writes;
    Index::iterator entry;
  };

  enum class Side { kEarlier, kLater };
  using Users = std::vector<std::shared_ptr<User>>;

  // Visits the uses on one side of `use` that conflict with it, until `visit`
  // returns true. Returns whether it did.
  bool FindConflict(const Use& use, Side side,
                    absl::FunctionRef<bool(const Use&)> visit)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns false if there is no earlier work to wait for.
  bool WaitForEarlier(User& user) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddToIndex(User& user) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Remove(User& user) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Adds those to `ready` that waited for `user`, and for nothing else.
  void WakeWaiters(User& user, Users& ready)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  Index index_ ABSL_GUARDED_BY(mutex_);
  // Most works are the only one pending. Such a work enters the index only when
  // a second one comes.
  User* alone_ ABSL_GUARDED_BY(mutex_) = nullptr;
  uint64_t last_ticket_ ABSL_GUARDED_BY(mutex_) = 0;
};

// A work, as far as its memory is concerned.
class MemoryOrder::User : public std::enable_shared_from_this<User> {
 public:
  virtual ~User() = default;

  // For each of its tensors, before it enters.
  void AddUse(const Tensor& tensor, bool reads, bool writes);

  // These two are called by the thread that ends an earlier work, which then
  // holds no lock of the MemoryOrder.
  virtual void OnTurn() = 0;
  // An earlier work has failed to write what this one reads. It gets no turn.
  virtual void OnInputFailed(absl::string_view why) = 0;

 private:
  friend MemoryOrder;

  absl::InlinedVector<Use, 1> uses_;
  uint64_t ticket_ = 0;
  // Until it has had its turn, has lost its input, or has ended.
  bool waits_ = false;
  // Each waits for one earlier work at a time, and looks again when that ends.
  Users waiters_;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_WORKS_MEMORY_ORDER_H_
