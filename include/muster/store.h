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

// Options for Store::Connect(). A field that is not set is read from the
// environment variable named in its comment, which `muster run` sets.
struct StoreOptions {
  std::string coordinator;  // MUSTER_COORDINATOR, "HOST:PORT,..."
  std::string job;          // MUSTER_JOB
  std::string token;        // MUSTER_TOKEN
  // How long a call waits, for keys or for the coordinator. With zero, a call
  // that would have to wait fails at once.
  absl::Duration timeout = absl::Minutes(5);
  TlsFiles tls;
};

// A client of a job's key-value store, which the coordinator keeps. It has the
// semantics of PyTorch's TCPStore. A key is UTF-8 of up to 8,191 bytes, and a
// value is up to 8 MiB of arbitrary bytes. Both may be empty or contain NUL.
// Calls are retried while the coordinator is unreachable, and a retried call
// takes effect only once. A Store is cheap to copy and thread-safe.
//
// A wait that times out fails with DEADLINE_EXCEEDED, and the error says what
// it waited for. If the coordinator stays unreachable, a call fails with
// UNAVAILABLE, and may or may not have taken effect. A write fails with UNKNOWN
// if it is retried so late that the coordinator cannot tell whether it has
// already taken effect.
class Store {
 public:
  struct Change {
    std::string key;
    // std::nullopt if the key was deleted.
    std::optional<std::string> value;
    int64_t revision;
  };

  struct Popped {
    std::string value;
    // Pass this to QueueReturn() to put the value back.
    std::string receipt;
  };

  struct Meeting {
    // An id that is the same for all callers in this meeting, and that no
    // earlier meeting had.
    std::string id;
    int rank;
  };

  // The result of Attend(): a caller's membership in an elastic group of
  // launchers.
  struct Attendance {
    Meeting meeting;
    int size;
    std::string member_id;
  };

  // Creates a client without waiting for a connection. Fails if an option is
  // missing or invalid.
  static absl::StatusOr<Store> Connect(const StoreOptions& options = {});

  // Returns a copy of this client that has a different timeout.
  Store WithTimeout(absl::Duration timeout) const;
  absl::Duration timeout() const { return timeout_; }

  // Returns a copy of this client whose calls can be cancelled. A waiting call
  // invokes `cancelled` at least ten times a second, on the calling thread, and
  // fails with CANCELLED once it returns true. A cancelled QueuePop() removes
  // nothing from the queue, and a cancelled Meet() or Attend() withdraws its
  // claim. Any other cancelled write may or may not have taken effect.
  Store WithCancellation(std::function<bool()> cancelled) const;

  absl::Status Set(const std::string& key, const std::string& value) const;
  // Waits until the key exists, and returns its value.
  absl::StatusOr<std::string> Get(const std::string& key) const;
  // Adds to a counter kept as decimal text, and returns the sum.
  absl::StatusOr<int64_t> Add(const std::string& key, int64_t amount) const;
  // Sets the key if it holds `expected`, or is missing and `expected` is empty.
  // Returns its value afterwards, or `expected` if it is still missing.
  absl::StatusOr<std::string> CompareSet(const std::string& key,
                                         const std::string& expected,
                                         const std::string& desired) const;
  absl::Status Append(const std::string& key, const std::string& value) const;
  // Deletes the key, and returns whether it existed.
  absl::StatusOr<bool> Delete(const std::string& key) const;

  // Returns true if every key has a value or a non-empty queue.
  absl::StatusOr<bool> Check(const std::vector<std::string>& keys) const;
  // Waits until every key has a value or a non-empty queue.
  absl::Status Wait(const std::vector<std::string>& keys) const;
  // Waits until all keys exist, and returns their values.
  absl::StatusOr<std::vector<std::string>> MultiGet(
      const std::vector<std::string>& keys) const;
  // Reads the keys without waiting for them. Get() and MultiGet() try this fast
  // path first. It takes at most half a second, and returns an empty vector if
  // a key is missing or if any error occurs.
  std::vector<std::string> Peek(const std::vector<std::string>& keys) const;
  // Sets all keys atomically. If a key occurs more than once, its last value is
  // used.
  absl::Status MultiSet(
      const std::vector<std::pair<std::string, std::string>>& entries) const;
  // Count() returns the number of keys, and List() returns the keys that start
  // with `prefix`. Neither includes queues.
  absl::StatusOr<int64_t> Count() const;
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& prefix = "") const;

  absl::Status QueuePush(const std::string& key,
                         const std::string& value) const;
  // Removes and returns the first value of a queue. If the queue is empty, it
  // waits for a value, or fails with NOT_FOUND if `block` is false.
  absl::StatusOr<std::string> QueuePop(const std::string& key,
                                       bool block = true) const;
  // Like QueuePop(), but also returns a receipt. A caller that cannot deliver
  // the value can use the receipt to put it back.
  absl::StatusOr<Popped> QueuePopWithReceipt(const std::string& key,
                                             bool block = true) const;
  // Puts a popped value back at the front of its queue. Repeating the call has
  // no further effect. A receipt is valid for ten minutes (see docs/limits.md).
  // Fails with NOT_FOUND if the coordinator no longer has the value.
  absl::Status QueueReturn(const std::string& key,
                           const std::string& receipt) const;
  absl::StatusOr<int64_t> QueueLength(const std::string& key) const;

  // Waits until `size` callers have reached the barrier at this key. A key can
  // be used for only one barrier.
  absl::Status Barrier(const std::string& key, int64_t size) const;

  // Waits until `size` callers have arrived in this group. A group can be used
  // for any number of meetings. A caller that gives no rank is assigned a free
  // one. A caller that dies while it waits is no longer counted. Use the
  // returned id as a key prefix to avoid keys left by earlier attempts.
  absl::StatusOr<Meeting> Meet(const std::string& group, int size,
                               std::optional<int> rank = std::nullopt) const;
  // Returns the number of callers that are waiting in Meet() for this group.
  absl::StatusOr<int> WaitingToMeet(const std::string& group) const;

  // Like Meet(), but for an elastic group; see muster.v1.Elasticity. `caller`
  // identifies the caller, and must be the same in each of its calls. The
  // caller remains a member, and the next meeting waits for it, until it calls
  // Retire() or does not call Poll() for the length of a lease.
  absl::StatusOr<Attendance> Attend(const std::string& group,
                                    const std::string& caller, int min_size,
                                    int max_size,
                                    absl::Duration last_call) const;
  // Renews the member's lease, and returns whether it should call Attend()
  // again.
  absl::StatusOr<bool> Poll(const std::string& group,
                            const std::string& member_id) const;
  absl::Status Retire(const std::string& group,
                      const std::string& member_id) const;

  // Calls `visit` for each key that starts with `prefix`, and then for each
  // change to such a key, until `visit` returns false. Fails with OUT_OF_RANGE
  // if the watch falls too far behind the changes.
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
  // Withdraws the claim of a caller that has given up, so that the claim does
  // not keep a rank occupied.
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
