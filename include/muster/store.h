#ifndef MUSTER_STORE_H_
#define MUSTER_STORE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "muster/tls_files.h"

namespace muster {

class Cancellation;
class CoordinatorClient;
class FastReadStream;
class UndoQueue;

// What is not set here comes from the variable named, which `muster run` sets.
struct StoreOptions {
  std::string coordinator;  // MUSTER_COORDINATOR, "HOST:PORT,..."
  std::string job;          // MUSTER_JOB
  std::string token;        // MUSTER_TOKEN
  // How long a call waits, for keys or for the coordinator. With zero, a call
  // that would have to wait fails at once.
  absl::Duration timeout = absl::Minutes(5);
  TlsFiles tls;
};

// A job's key-value store at the coordinator, with the semantics of PyTorch's
// TCPStore. Keys are UTF-8 of up to 8,191 bytes, and values any 8 MiB; both may
// be empty or hold NUL. Calls are retried while the coordinator is out of
// reach, and take effect once. Cheap to copy. Thread-safe.
//
// A wait that runs out fails with DEADLINE_EXCEEDED and says what it waited
// for. If the coordinator stays out of reach, a call fails with UNAVAILABLE and
// may have taken effect or not. A write fails with UNKNOWN if it is retried so
// late that the coordinator cannot tell whether it has taken effect.
class Store {
 public:
  struct Change {
    std::string key;
    // None if the key was deleted.
    std::optional<std::string> value;
    int64_t revision;
  };

  struct Popped {
    std::string value;
    // For QueueReturn().
    std::string receipt;
  };

  struct Meeting {
    // The same for all who met, and never used before.
    std::string id;
    int rank;
  };

  // A caller's part in a group of launchers, whose size can change.
  struct Attendance {
    Meeting meeting;
    int size;
    std::string member_id;
  };

  // Does not wait for a connection.
  static absl::StatusOr<Store> Connect(const StoreOptions& options = {});

  // The same store with another timeout.
  Store WithTimeout(absl::Duration timeout) const;
  absl::Duration timeout() const { return timeout_; }

  // The same store with calls that can be cancelled. A call that waits asks
  // `cancelled` at least ten times a second, on the caller's thread, and fails
  // with CANCELLED once it returns true. A cancelled QueuePop() takes nothing,
  // and a cancelled Meet() or Attend() withdraws its claim. Any other write may
  // have taken effect or not.
  Store WithCancellation(std::function<bool()> cancelled) const;

  absl::Status Set(const std::string& key, const std::string& value) const;
  // Waits for the key.
  absl::StatusOr<std::string> Get(const std::string& key) const;
  // Adds to a counter kept as decimal text, and returns the sum.
  absl::StatusOr<int64_t> Add(const std::string& key, int64_t amount) const;
  // Sets the key if it holds `expected`, or is missing and `expected` is empty.
  // Returns its value afterwards, or `expected` if it is still missing.
  absl::StatusOr<std::string> CompareSet(const std::string& key,
                                         const std::string& expected,
                                         const std::string& desired) const;
  absl::Status Append(const std::string& key, const std::string& value) const;
  // Returns whether the key was there.
  absl::StatusOr<bool> Delete(const std::string& key) const;

  // Whether each key has a value or a queue that is not empty.
  absl::StatusOr<bool> Check(const std::vector<std::string>& keys) const;
  // Waits until that is so.
  absl::Status Wait(const std::vector<std::string>& keys) const;
  // Waits for all keys.
  absl::StatusOr<std::vector<std::string>> MultiGet(
      const std::vector<std::string>& keys) const;
  // The quick try with which Get() and MultiGet() begin. It takes at most half
  // a second, and gives nothing if a key is missing or anything is amiss.
  std::vector<std::string> Peek(const std::vector<std::string>& keys) const;
  // Sets all keys or none. Of duplicates, the last wins.
  absl::Status MultiSet(
      const std::vector<std::pair<std::string, std::string>>& entries) const;
  // These two leave out queues.
  absl::StatusOr<int64_t> Count() const;
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& prefix = "") const;

  absl::Status QueuePush(const std::string& key,
                         const std::string& value) const;
  // Without `block`, an empty queue gives NOT_FOUND.
  absl::StatusOr<std::string> QueuePop(const std::string& key,
                                       bool block = true) const;
  // QueuePop() for a caller that may fail to pass the value on.
  absl::StatusOr<Popped> QueuePopWithReceipt(const std::string& key,
                                             bool block = true) const;
  // Puts a popped value back at the front of its queue. Doing so twice changes
  // nothing. A receipt is good for ten minutes; see docs/limits.md.
  absl::Status QueueReturn(const std::string& key,
                           const std::string& receipt) const;
  absl::StatusOr<int64_t> QueueLength(const std::string& key) const;

  // Waits until `size` callers have come to this key, which serves once.
  absl::Status Barrier(const std::string& key, int64_t size) const;

  // Waits until `size` callers have come to this group, which serves any number
  // of times. Each brings its rank, or else gets a free one. A caller that dies
  // while it waits no longer counts. The id makes a prefix under which no
  // earlier attempt has left keys.
  absl::StatusOr<Meeting> Meet(const std::string& group, int size,
                               std::optional<int> rank = std::nullopt) const;
  absl::StatusOr<int> WaitingToMeet(const std::string& group) const;

  // Meet() for an elastic group; see muster.v1.Elasticity. `caller` is the same
  // each time. It stays a member, whom the next meeting waits for, until it
  // retires or makes no Poll() for a lease.
  absl::StatusOr<Attendance> Attend(const std::string& group,
                                    const std::string& caller, int min_size,
                                    int max_size,
                                    absl::Duration last_call) const;
  // Returns whether it is time to attend again.
  absl::StatusOr<bool> Poll(const std::string& group,
                            const std::string& member_id) const;
  absl::Status Retire(const std::string& group,
                      const std::string& member_id) const;

  // Calls `visit` for each key with the prefix, and then for each change to
  // one, until it returns false. Fails with OUT_OF_RANGE if it falls too far
  // behind.
  absl::Status Watch(const std::string& prefix,
                     const std::function<bool(const Change&)>& visit) const;

 private:
  Store() = default;

  // Completes the request, makes the call, and returns pick(response).
  template <typename Method, typename Request, typename Pick>
  auto Call(Method method, Request request, Pick pick) const;
  template <typename Method, typename Request, typename Pick>
  auto Call(Method method, Request request, Pick pick, absl::Duration timeout,
            Cancellation& cancellation) const;
  std::vector<std::string> Peek(const std::vector<std::string>& keys,
                                Cancellation& cancellation) const;
  // Makes sure that a claim whose caller has given up holds no rank.
  void WithdrawClaim(const std::string& group,
                     const std::string& member_id) const;

  std::shared_ptr<CoordinatorClient> client_;
  std::shared_ptr<FastReadStream> fast_reads_;
  std::shared_ptr<UndoQueue> undo_queue_;
  std::string job_;
  absl::Duration timeout_;
  std::function<bool()> cancelled_;
};

}  // namespace muster

#endif  // MUSTER_STORE_H_
