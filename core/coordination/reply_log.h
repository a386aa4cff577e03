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
// 262,144 of them and 256 MiB.
class ReplyLog {
 public:
  // Checks the request's job and id, and returns the reply that it had before,
  // or else what `apply` returns. That is kept if `apply` wrote anything,
  // and its age counts from the end of the time for which the call `may_wait`.
  template <typename Response, typename Request, typename Apply>
  absl::StatusOr<Response> Once(
      const Request& request, Step& step, Apply apply,
      absl::Duration may_wait = absl::ZeroDuration()) {
    MUSTER_RETURN_IF_ERROR(CheckName("job", request.job()));
    MUSTER_RETURN_IF_ERROR(CheckId("request_id", request.request_id()));
    if (request.request_id().empty()) return apply();
    std::string key =
        RowKey(RowKind::kReply, request.job(), request.request_id());
    Response earlier;
    MUSTER_ASSIGN_OR_RETURN(const bool repeated, Find(key, earlier));
    if (repeated) return earlier;
    const size_t writes = step.writes.size();
    absl::StatusOr<Response> reply = apply();
    if (reply.ok() && step.writes.size() > writes)
      Keep(std::move(key), *reply, step.now + may_wait, step);
    return reply;
  }

  void Load(std::string key, wire::v1::StoredReply reply);

 private:
  absl::StatusOr<bool> Find(const std::string& key,
                            google::protobuf::Message& reply) const;
  void Keep(std::string key, const google::protobuf::Message& reply,
            absl::Time time, Step& step);

  absl::flat_hash_map<std::string, wire::v1::StoredReply> replies_;
  std::multimap<absl::Time, std::string> by_age_;
  size_t bytes_ = 0;
};

}  // namespace muster

#endif  // MUSTER_CORE_COORDINATION_REPLY_LOG_H_
