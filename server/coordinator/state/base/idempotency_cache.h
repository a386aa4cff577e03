#ifndef MUSTER_SERVER_COORDINATOR_STATE_BASE_IDEMPOTENCY_CACHE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_BASE_IDEMPOTENCY_CACHE_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/base/text.h"
#include "core/protocol/requests.h"
#include "muster/wire/v1/storage.pb.h"
#include "server/coordinator/state/base/step.h"

namespace muster {

// What IdempotencyCache needs to know about a kind of write.
struct WriteTraits {
  // How long the call may wait. The reply's age counts from the end of this
  // time.
  absl::Duration may_wait;
  // Whether the write is a deletion, which is allowed on a full disk.
  bool deletes = false;
  // The queue that the write pops from, if any.
  const std::string* queue = nullptr;
};

// Makes a retried request take effect only once, by storing its reply together
// with its writes.
//
// A reply is kept for ten minutes. No reply expires in the first ten minutes
// after the coordinator starts or resumes from a pause, because clients are
// still reconnecting then.
//
// There are two limits, and each is enforced on the job that uses the most:
// - Above 256 MiB, the oldest large replies lose their contents, but their
//   request ids stay known.
// - Above 262,144 replies, the oldest replies are dropped.
//
// The cache remembers up to which time it has dropped replies. It refuses a
// retry if the reply to the first try may have been dropped.
class IdempotencyCache {
 public:
  // Validates the request's job and id. If a reply is stored for that id,
  // returns it. Otherwise calls `apply` and returns its result, which is stored
  // unless it is an error.
  template <typename Response, typename Request, typename Apply>
  absl::StatusOr<Response> Once(const Request& request, Step& step, Apply apply,
                                const WriteTraits& traits = {}) {
    const std::string& id = request.request_id();
    MUSTER_RETURN_IF_ERROR(CheckName("job", request.job()));
    MUSTER_RETURN_IF_ERROR(CheckId("request_id", id));
    if (const wire::v1::StoredReply* stored = Find(request.job(), id)) {
      Response earlier;
      MUSTER_RETURN_IF_ERROR(Parse(*stored, earlier));
      return earlier;
    }
    if constexpr (requires { request.retry_age(); }) {
      if (request.has_retry_age())
        MUSTER_RETURN_IF_ERROR(
            CheckNotForgotten(request.job(), Response().GetTypeName(),
                              step.now - FromProto(request.retry_age())));
    }
    MUSTER_RETURN_IF_ERROR(Writable(step.now, traits.deletes));
    absl::StatusOr<Response> reply = apply();
    if (reply.ok() && !id.empty())
      Keep(request.job(), id, *reply, step, traits);
    return reply;
  }

  // Returns the stored reply, or null. It is valid until the cache changes.
  const wire::v1::StoredReply* Find(const std::string& job,
                                    const std::string& id) const;
  static absl::Status Parse(const wire::v1::StoredReply& stored,
                            google::protobuf::Message& reply);
  // Stores a reply, and replaces any earlier reply with that id.
  void Keep(const std::string& job, const std::string& id,
            const google::protobuf::Message& reply, Step& step,
            const WriteTraits& traits = {});

  // Makes Once() fail writes with `refusal` until the time `until`. Deletions
  // are refused only if `also_deletes` is set.
  void RefuseWrites(absl::Status refusal, absl::Time until, bool also_deletes);
  absl::Status Writable(absl::Time now, bool deletes = false) const {
    return now < refuse_until_ && (!deletes || refuses_deletes_)
               ? refusal_
               : absl::OkStatus();
  }
  // Whether writes were refused in the last ten minutes.
  bool IsShortOfRoom(absl::Time now) const;

  // Drops the replies that are too old. It is called every few seconds.
  void Expire(Step& step);
  // Drops the contents of a job's large replies.
  void Shrink(const std::string& job, Step& step);

  // Loads a kReply or a kForgottenReplies row.
  void Load(RowKind kind, const std::string& job, const std::string& name,
            wire::v1::StoredReply reply);
  // Copies the expiry timing from the cache that this one replaces.
  void ContinueFrom(const IdempotencyCache& earlier);

 private:
  using ByAge = std::set<std::pair<absl::Time, std::string>>;
  struct Job {
    absl::flat_hash_map<std::string, wire::v1::StoredReply> by_id;
    ByAge all;
    ByAge large;
    int64_t large_bytes = 0;
    // By type, the time of the latest reply that was dropped for lack of room.
    std::map<std::string, absl::Time> forgotten;
  };
  using Jobs = std::map<std::string, Job>;

  absl::Status CheckNotForgotten(const std::string& job,
                                 const std::string& type,
                                 absl::Time first_try) const;
  void Add(Job& job, const std::string& id, wire::v1::StoredReply reply);
  wire::v1::StoredReply Take(Job& job, const std::string& id);
  wire::v1::StoredReply DropOldest(Jobs::iterator job, Step& step);
  void ShrinkOldest(Jobs::iterator job, Step& step);
  void MakeRoom(Step& step);

  Jobs jobs_;
  int64_t count_ = 0;
  int64_t large_bytes_ = 0;
  // The time of the latest reply of any job that has expired.
  absl::Time forgotten_ = absl::InfinitePast();
  absl::Time last_expiry_ = absl::InfinitePast();
  absl::Time running_since_;

  absl::Status refusal_;
  absl::Time refuse_until_ = absl::InfinitePast();
  bool refuses_deletes_ = false;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_BASE_IDEMPOTENCY_CACHE_H_
