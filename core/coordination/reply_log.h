#ifndef MUSTER_CORE_COORDINATION_REPLY_LOG_H_
#define MUSTER_CORE_COORDINATION_REPLY_LOG_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "core/base/text.h"
#include "core/coordination/requests.h"
#include "core/coordination/step.h"
#include "muster/wire/v1/storage.pb.h"

namespace muster {

// Makes a retried request take effect once, by keeping its reply in the same
// batch as its writes. It keeps the replies of the last ten minutes, up to
// 262,144 of them and 256 MiB. Past that, the job with the most loses its
// oldest.
class ReplyLog {
 public:
  // Checks the request's job and id, and returns the reply that it had before,
  // or else what `apply` returns. Unless that is an error it is kept, and its
  // age counts from the end of the time for which the call `may_wait`.
  template <typename Response, typename Request, typename Apply>
  absl::StatusOr<Response> Once(
      const Request& request, Step& step, Apply apply,
      absl::Duration may_wait = absl::ZeroDuration()) {
    MUSTER_RETURN_IF_ERROR(CheckName("job", request.job()));
    MUSTER_RETURN_IF_ERROR(CheckId("request_id", request.request_id()));
    Response earlier;
    MUSTER_ASSIGN_OR_RETURN(const bool repeated,
                            Find(request.job(), request.request_id(), earlier));
    if (repeated) return earlier;
    MUSTER_RETURN_IF_ERROR(Writable(step.now));
    absl::StatusOr<Response> reply = apply();
    if (reply.ok() && !request.request_id().empty())
      Keep(request.job(), request.request_id(), *reply, step.now + may_wait,
           step);
    return reply;
  }

  // Until then, Once() applies nothing and returns `refusal`.
  void RefuseWrites(absl::Status refusal, absl::Time until);
  absl::Status Writable(absl::Time now) const {
    return now < refuse_until_ ? refusal_ : absl::OkStatus();
  }
  // Drops the replies that are too old.
  void Expire(Step& step);
  void Load(const std::string& job, std::string id,
            wire::v1::StoredReply reply);

 private:
  struct Job {
    absl::flat_hash_map<std::string, wire::v1::StoredReply> by_id;
    std::multimap<absl::Time, std::string> by_age;
    int64_t cost = 0;
  };
  using Jobs = std::map<std::string, Job>;

  absl::StatusOr<bool> Find(const std::string& job, const std::string& id,
                            google::protobuf::Message& reply) const;
  void Keep(const std::string& job, const std::string& id,
            const google::protobuf::Message& reply, absl::Time time,
            Step& step);
  void DropOldest(Jobs::iterator job, Step& step);

  Jobs jobs_;
  int64_t cost_ = 0;
  absl::Status refusal_;
  absl::Time refuse_until_ = absl::InfinitePast();
};

}  // namespace muster

#endif  // MUSTER_CORE_COORDINATION_REPLY_LOG_H_
