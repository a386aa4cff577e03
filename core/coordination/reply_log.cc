#include "core/coordination/reply_log.h"

#include <algorithm>
#include <utility>

namespace muster {
namespace {

constexpr absl::Duration kMaxAge = absl::Minutes(10);
constexpr int64_t kMaxCost = int64_t{256} << 20;

int64_t CostOf(const wire::v1::StoredReply& reply) {
  return std::max<int64_t>(1024, std::ssize(reply.reply()));
}

}  // namespace

void ReplyLog::RefuseWrites(absl::Status refusal, absl::Time until) {
  refusal_ = std::move(refusal);
  refuse_until_ = until;
}

void ReplyLog::Load(const std::string& job_name, std::string id,
                    wire::v1::StoredReply reply) {
  Job& job = jobs_[job_name];
  job.cost += CostOf(reply);
  cost_ += CostOf(reply);
  job.by_age.emplace(FromProto(reply.time()), id);
  job.by_id.emplace(std::move(id), std::move(reply));
}

absl::StatusOr<bool> ReplyLog::Find(const std::string& job_name,
                                    const std::string& id,
                                    google::protobuf::Message& reply) const {
  const auto job = jobs_.find(job_name);
  if (job == jobs_.end()) return false;
  const auto found = job->second.by_id.find(id);
  if (found == job->second.by_id.end()) return false;
  if (found->second.type() != reply.GetTypeName() ||
      !reply.ParseFromString(found->second.reply()))
    return Invalid("request_id was used before, for another kind of request");
  return true;
}

void ReplyLog::DropOldest(Jobs::iterator entry, Step& step) {
  Job& job = entry->second;
  const std::string id =
      std::move(job.by_age.extract(job.by_age.begin()).mapped());
  const int64_t cost = CostOf(job.by_id.extract(id).mapped());
  job.cost -= cost;
  cost_ -= cost;
  step.writes.push_back(
      {RowKey(RowKind::kReply, entry->first, id), std::nullopt});
}

void ReplyLog::Expire(Step& step) {
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    const auto& by_age = job->second.by_age;
    while (!by_age.empty() && by_age.begin()->first < step.now - kMaxAge)
      DropOldest(job, step);
    job = by_age.empty() ? jobs_.erase(job) : std::next(job);
  }
}

void ReplyLog::Keep(const std::string& job, const std::string& id,
                    const google::protobuf::Message& reply, absl::Time time,
                    Step& step) {
  while (cost_ >= kMaxCost) {
    const auto largest = std::max_element(
        jobs_.begin(), jobs_.end(), [](const auto& a, const auto& b) {
          return a.second.cost < b.second.cost;
        });
    // Several at a time, for the search to pay.
    for (int i = 0;
         i < 64 && !largest->second.by_age.empty() && cost_ > kMaxCost - 65536;
         ++i)
      DropOldest(largest, step);
  }
  wire::v1::StoredReply stored;
  stored.set_type(reply.GetTypeName());
  stored.set_reply(reply.SerializeAsString());
  *stored.mutable_time() = ToProto(time);
  step.writes.push_back(
      {RowKey(RowKind::kReply, job, id), stored.SerializeAsString()});
  Load(job, id, std::move(stored));
}

}  // namespace muster
