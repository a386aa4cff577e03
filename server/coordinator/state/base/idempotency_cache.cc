#include "server/coordinator/state/base/idempotency_cache.h"

#include <algorithm>
#include <utility>

namespace muster {
namespace {

constexpr absl::Duration kMaxReplyAge = absl::Minutes(10);
constexpr int64_t kMaxReplies = 262144;
constexpr int64_t kMaxLargeReplyBytes = int64_t{256} << 20;
constexpr int64_t kMaxSmallReplyBytes = 256;
// Replies are dropped in batches, to amortize the search for the largest job.
constexpr int kRepliesDroppedAtOnce = 64;
// A longer time without Expire() means that the coordinator was not running.
constexpr absl::Duration kLongestExpiryGap = absl::Minutes(1);
// A retry's age does not include its own time in transit.
constexpr absl::Duration kTransitTime = absl::Seconds(2);

// Zero for a small reply.
int64_t LargeBytesOf(const wire::v1::StoredReply& reply) {
  const int64_t bytes = std::ssize(reply.reply()) + std::ssize(reply.queue());
  return bytes > kMaxSmallReplyBytes ? bytes : 0;
}

RowChange ForgottenRepliesRow(const std::string& job, const std::string& type,
                              absl::Time time) {
  wire::v1::StoredReply stored;
  *stored.mutable_time() = ToProto(time);
  return {RowKey(RowKind::kForgottenReplies, job, type),
          stored.SerializeAsString()};
}

}  // namespace

void IdempotencyCache::RefuseWrites(absl::Status refusal, absl::Time until,
                                    bool also_deletes) {
  refusal_ = std::move(refusal);
  refuse_until_ = until;
  refuses_deletes_ = also_deletes;
}

bool IdempotencyCache::IsShortOfRoom(absl::Time now) const {
  return now < refuse_until_ + absl::Minutes(10);
}

void IdempotencyCache::Load(RowKind kind, const std::string& job,
                            const std::string& name,
                            wire::v1::StoredReply reply) {
  if (kind == RowKind::kReply) return Add(jobs_[job], name, std::move(reply));
  (job.empty() ? forgotten_ : jobs_[job].forgotten[name]) =
      FromProto(reply.time());
}

void IdempotencyCache::ContinueFrom(const IdempotencyCache& earlier) {
  last_expiry_ = earlier.last_expiry_;
  running_since_ = earlier.running_since_;
}

const wire::v1::StoredReply* IdempotencyCache::Find(
    const std::string& job_name, const std::string& id) const {
  const auto job = jobs_.find(job_name);
  if (job == jobs_.end()) return nullptr;
  const auto found = job->second.by_id.find(id);
  return found == job->second.by_id.end() ? nullptr : &found->second;
}

absl::Status IdempotencyCache::Parse(const wire::v1::StoredReply& stored,
                                     google::protobuf::Message& reply) {
  if (stored.type() != reply.GetTypeName() ||
      !reply.ParseFromString(stored.reply()))
    return Invalid("request_id was used before, for another kind of request");
  if (stored.dropped())
    return absl::UnknownError(
        "the request was carried out before, but its outcome is unknown: the "
        "coordinator has dropped the large reply to make room");
  return absl::OkStatus();
}

absl::Status IdempotencyCache::CheckNotForgotten(const std::string& job_name,
                                                 const std::string& type,
                                                 absl::Time first_try) const {
  absl::Time forgotten = forgotten_;
  if (const auto job = jobs_.find(job_name);
      job != jobs_.end() && job->second.forgotten.contains(type))
    forgotten = std::max(forgotten, job->second.forgotten.at(type));
  if (forgotten < first_try - kTransitTime) return absl::OkStatus();
  return absl::UnknownError(
      "the outcome of this write is unknown: its first try got no reply, and "
      "the coordinator no longer has the replies of that time; the retry has "
      "changed nothing, so read the key to see whether to write again");
}

void IdempotencyCache::Add(Job& job, const std::string& id,
                           wire::v1::StoredReply reply) {
  const absl::Time time = FromProto(reply.time());
  const int64_t bytes = LargeBytesOf(reply);
  job.all.emplace(time, id);
  if (bytes > 0) job.large.emplace(time, id);
  job.large_bytes += bytes;
  large_bytes_ += bytes;
  ++count_;
  job.by_id.emplace(id, std::move(reply));
}

wire::v1::StoredReply IdempotencyCache::Take(Job& job, const std::string& id) {
  wire::v1::StoredReply reply = std::move(job.by_id.extract(id).mapped());
  const std::pair<absl::Time, std::string> place = {FromProto(reply.time()),
                                                    id};
  job.all.erase(place);
  job.large.erase(place);
  job.large_bytes -= LargeBytesOf(reply);
  large_bytes_ -= LargeBytesOf(reply);
  --count_;
  return reply;
}

wire::v1::StoredReply IdempotencyCache::DropOldest(Jobs::iterator job,
                                                   Step& step) {
  const std::string id = job->second.all.begin()->second;
  step.writes.push_back({RowKey(RowKind::kReply, job->first, id), std::nullopt,
                         Stage::kPreparation});
  return Take(job->second, id);
}

void IdempotencyCache::ShrinkOldest(Jobs::iterator job, Step& step) {
  const std::string id = job->second.large.begin()->second;
  const wire::v1::StoredReply whole = Take(job->second, id);
  wire::v1::StoredReply rest;
  rest.set_type(whole.type());
  *rest.mutable_time() = whole.time();
  rest.set_dropped(true);
  step.writes.push_back({RowKey(RowKind::kReply, job->first, id),
                         rest.SerializeAsString(), Stage::kCleanup});
  Add(job->second, id, std::move(rest));
}

void IdempotencyCache::Shrink(const std::string& job_name, Step& step) {
  const auto job = jobs_.find(job_name);
  while (job != jobs_.end() && !job->second.large.empty())
    ShrinkOldest(job, step);
}

void IdempotencyCache::MakeRoom(Step& step) {
  const auto job_with_most = [this](auto measure) {
    return std::max_element(jobs_.begin(), jobs_.end(),
                            [&](const auto& a, const auto& b) {
                              return measure(a.second) < measure(b.second);
                            });
  };
  while (large_bytes_ > kMaxLargeReplyBytes)
    ShrinkOldest(job_with_most([](const Job& job) { return job.large_bytes; }),
                 step);
  if (count_ < kMaxReplies) return;
  const auto job = job_with_most([](const Job& job) { return job.all.size(); });
  std::set<std::string> types;
  for (int i = 0; i < kRepliesDroppedAtOnce && !job->second.all.empty(); ++i) {
    const wire::v1::StoredReply reply = DropOldest(job, step);
    absl::Time& forgotten = job->second.forgotten[reply.type()];
    forgotten = std::max(forgotten, FromProto(reply.time()));
    types.insert(reply.type());
  }
  for (const std::string& type : types)
    step.writes.push_back(
        ForgottenRepliesRow(job->first, type, job->second.forgotten[type]));
}

void IdempotencyCache::Keep(const std::string& job, const std::string& id,
                            const google::protobuf::Message& reply, Step& step,
                            const WriteTraits& traits) {
  if (Find(job, id) != nullptr) Take(jobs_[job], id);
  MakeRoom(step);
  wire::v1::StoredReply stored;
  stored.set_type(reply.GetTypeName());
  stored.set_reply(reply.SerializeAsString());
  *stored.mutable_time() = ToProto(step.now + traits.may_wait);
  if (traits.queue != nullptr) stored.set_queue(*traits.queue);
  step.writes.push_back(
      {RowKey(RowKind::kReply, job, id), stored.SerializeAsString(),
       step.store_job == job ? Stage::kAtomic : Stage::kShared});
  Add(jobs_[job], id, std::move(stored));
}

void IdempotencyCache::Expire(Step& step) {
  if (step.now - std::exchange(last_expiry_, step.now) > kLongestExpiryGap)
    running_since_ = step.now;
  const absl::Time limit = step.now - kMaxReplyAge;
  if (limit < running_since_) return;
  const absl::Time before = forgotten_;
  for (auto entry = jobs_.begin(); entry != jobs_.end();) {
    Job& job = entry->second;
    while (!job.all.empty() && job.all.begin()->first < limit)
      forgotten_ =
          std::max(forgotten_, FromProto(DropOldest(entry, step).time()));
    std::erase_if(job.forgotten, [&](const auto& of_type) {
      if (of_type.second >= limit) return false;
      forgotten_ = std::max(forgotten_, of_type.second);
      step.writes.push_back(
          {RowKey(RowKind::kForgottenReplies, entry->first, of_type.first),
           std::nullopt});
      return true;
    });
    entry = job.all.empty() && job.forgotten.empty() ? jobs_.erase(entry)
                                                     : std::next(entry);
  }
  if (forgotten_ != before)
    step.writes.push_back(ForgottenRepliesRow("", "", forgotten_));
}

}  // namespace muster
