#ifndef MUSTER_SERVER_COORDINATOR_STATE_STORE_STORE_MACHINE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_STORE_STORE_MACHINE_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "muster/v1/store.pb.h"
#include "server/coordinator/state/base/idempotency_cache.h"
#include "server/coordinator/state/base/wait_list.h"
#include "server/coordinator/state/store/key_space.h"
#include "server/coordinator/state/store/key_watcher.h"

namespace muster {

class GroupTable;

// Implements the Store service as a state machine. store.proto documents the
// calls. Not thread-safe.
class StoreMachine {
 public:
  using Watcher = KeyWatcher;

  StoreMachine(KeySpace& keys, IdempotencyCache& replies, GroupTable& groups)
      : keys_(keys), replies_(replies), groups_(groups) {}

  absl::StatusOr<v1::SetResponse> Set(const v1::SetRequest& request,
                                      Step& step);
  absl::StatusOr<v1::AddResponse> Add(const v1::AddRequest& request,
                                      Step& step);
  absl::StatusOr<v1::CompareSetResponse> CompareSet(
      const v1::CompareSetRequest& request, Step& step);
  absl::StatusOr<v1::AppendResponse> Append(const v1::AppendRequest& request,
                                            Step& step);
  absl::StatusOr<v1::DeleteResponse> Delete(const v1::DeleteRequest& request,
                                            Step& step);
  absl::StatusOr<v1::MultiSetResponse> MultiSet(
      const v1::MultiSetRequest& request, Step& step);
  absl::StatusOr<v1::QueuePushResponse> QueuePush(
      const v1::QueuePushRequest& request, Step& step);
  absl::StatusOr<v1::QueueReturnResponse> QueueReturn(
      const v1::QueueReturnRequest& request, Step& step);

  absl::StatusOr<v1::CheckResponse> Check(const v1::CheckRequest& request,
                                          Step& step);
  absl::StatusOr<v1::PeekResponse> Peek(const v1::PeekRequest& request,
                                        Step& step);
  absl::StatusOr<v1::CountResponse> Count(const v1::CountRequest& request,
                                          Step& step);
  absl::StatusOr<v1::ListResponse> List(const v1::ListRequest& request,
                                        Step& step);
  absl::StatusOr<v1::QueueLengthResponse> QueueLength(
      const v1::QueueLengthRequest& request, Step& step);

  void Get(const v1::GetRequest& request, Caller<v1::GetResponse> caller,
           Step& step);
  void Wait(const v1::WaitRequest& request, Caller<v1::WaitResponse> caller,
            Step& step);
  void MultiGet(const v1::MultiGetRequest& request,
                Caller<v1::MultiGetResponse> caller, Step& step);
  void QueuePop(const v1::QueuePopRequest& request,
                Caller<v1::QueuePopResponse> caller, Step& step);
  void Barrier(const v1::BarrierRequest& request,
               Caller<v1::BarrierResponse> caller, Step& step);
  // Answers with the watcher's next message.
  void Watch(const std::shared_ptr<Watcher>& watcher,
             Caller<v1::WatchResponse> caller, Step& step);

  // Must be called after other code has changed the job's keys.
  void WakeWatchers(const std::string& job, Step& step);
  WaitList& waiting() { return waiting_; }

 private:
  // Returns the WaitList topic for a key. A job's watchers use just the job's
  // name as their topic.
  static std::string Topic(const std::string& job, const std::string& key);
  static absl::Status TimedOut(absl::Duration timeout, const std::string& job,
                               absl::string_view what);
  static absl::Status CheckValue(const std::string& key, size_t bytes);

  template <typename Function>
  static void ForEachKey(const auto& request, Function function) {
    if constexpr (requires { request.key(); }) {
      function(request.key());
    } else if constexpr (requires { request.keys(); }) {
      for (const std::string& key : request.keys()) function(key);
    } else if constexpr (requires { request.entries(); }) {
      for (const v1::KeyValue& entry : request.entries()) function(entry.key());
    }
  }

  template <typename Response>
  Response AtRevision() const {
    Response response;
    response.set_revision(keys_.revision());
    return response;
  }

  // Every call starts with this. It checks the request's job and keys, and
  // makes the reply wait until the job's changes are durable.
  static absl::Status Enter(const auto& request, Step& step) {
    size_t longest = 0;
    ForEachKey(request, [&](const std::string& key) {
      longest = std::max(longest, key.size());
    });
    if (longest > kMaxKeyBytes)
      return Invalid("a key has ", longest, " bytes; the limit is ",
                     kMaxKeyBytes);
    MUSTER_RETURN_IF_ERROR(CheckName("job", request.job()));
    step.store_job = request.job();
    return absl::OkStatus();
  }

  // Runs `apply`, which fills in the response, once for each request id.
  template <typename Response, typename Request, typename Apply>
  absl::StatusOr<Response> Write(const Request& request, Step& step,
                                 Apply apply, const WriteTraits& traits = {});
  // Waits for the request's keys, then lets `fill` complete the response.
  template <typename Request, typename Response, typename Fill>
  void AwaitKeys(const Request& request, Caller<Response> caller, Step& step,
                 Fill fill);

  absl::Status Put(const std::string& job, const std::string& key,
                   const std::string& value, Step& step);
  // If the key belongs to a meeting, records the meeting so that its keys can
  // expire.
  void NoteMeeting(const std::string& job, const std::string& key, Step& step);

  absl::StatusOr<int64_t> Counter(const std::string& job,
                                  const std::string& key) const;
  absl::StatusOr<int64_t> AddTo(const std::string& job, const std::string& key,
                                int64_t amount, Step& step);
  bool Has(const std::string& job, const std::string& key,
           bool queues_count) const;
  // Wakes the calls that wait for the keys which `request` has changed.
  template <typename Request>
  void Announce(const Request& request, Step& step);

  KeySpace& keys_;
  IdempotencyCache& replies_;
  GroupTable& groups_;
  WaitList waiting_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_STORE_STORE_MACHINE_H_
