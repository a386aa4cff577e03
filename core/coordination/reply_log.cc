#include "core/coordination/reply_log.h"

#include <utility>

namespace muster {

constexpr absl::Duration kMaxAge = absl::Minutes(10);
constexpr size_t kMaxReplies = 262144;
constexpr size_t kMaxReplyBytes = size_t{256} << 20;

void ReplyLog::Load(std::string key, wire::v1::StoredReply reply) {
  bytes_ += reply.reply().size();
  by_age_.emplace(FromProto(reply.time()), key);
  replies_.emplace(std::move(key), std::move(reply));
}

absl::StatusOr<bool> ReplyLog::Find(const std::string& key,
                                    google::protobuf::Message& reply) const {
  const auto found = replies_.find(key);
  if (found == replies_.end()) return false;
  if (found->second.type() != reply.GetTypeName() ||
      !reply.ParseFromString(found->second.reply())) {
    return Invalid("request_id was used before, for another kind of request");
  }
  return true;
}

void ReplyLog::Keep(std::string key, const google::protobuf::Message& reply,
                    absl::Time time, Step& step) {
  while (!by_age_.empty() &&
         (by_age_.begin()->first < step.now - kMaxAge ||
          by_age_.size() >= kMaxReplies || bytes_ > kMaxReplyBytes)) {
    std::string oldest = std::move(by_age_.extract(by_age_.begin()).mapped());
    bytes_ -= replies_.extract(oldest).mapped().reply().size();
    step.writes.push_back({std::move(oldest), std::nullopt});
  }
  wire::v1::StoredReply stored;
  stored.set_type(reply.GetTypeName());
  stored.set_reply(reply.SerializeAsString());
  *stored.mutable_time() = ToProto(time);
  step.writes.push_back({key, stored.SerializeAsString()});
  Load(std::move(key), std::move(stored));
}

}  // namespace muster
