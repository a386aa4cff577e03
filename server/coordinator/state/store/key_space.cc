#include "server/coordinator/state/store/key_space.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "muster/wire/v1/storage.pb.h"

namespace muster {
namespace {

constexpr size_t kMaxHistory = 4096;
constexpr int64_t kMaxHistoryBytes = int64_t{32} << 20;
// A write with a higher cost takes several commits. A single value has a higher
// limit, because it cannot be divided and only its history row can move to a
// separate commit.
constexpr int64_t kMaxAtomicKeysCost = int64_t{128} << 10;
constexpr int64_t kMaxAtomicValueCost = int64_t{2} << 20;
// An append to a smaller value stores all of it again.
constexpr size_t kMinBytesToAppendRows = 4096;
constexpr int kMeetingKeysAtOnce = 128;

void DeleteLater(std::string row, WriteBatch& writes) {
  writes.push_back({std::move(row), std::nullopt, Stage::kCleanup});
}

void DeleteAppended(const std::string& job, const std::string& key,
                    KeySpace::Entry& entry, WriteBatch& writes) {
  for (const int64_t revision : std::exchange(entry.appended, {}))
    DeleteLater(RowKey(RowKind::kAppended, job, key, revision), writes);
}

RowChange ForgottenRow(const std::string& job, int64_t revision, Stage stage) {
  return {RowKey(RowKind::kHistory, job, ""), absl::StrCat(revision), stage};
}

}  // namespace

int64_t KeySpace::Cost(const std::string& key, size_t value_bytes) {
  return static_cast<int64_t>(256 + key.size() + value_bytes);
}

KeySpace::Value KeySpace::MakeValue(std::string bytes, int64_t revision) {
  const size_t size = bytes.size();
  return {std::make_shared<std::string>(std::move(bytes)), size, revision};
}

const KeySpace::Job& KeySpace::job(const std::string& name) const {
  const auto found = jobs_.find(name);
  return found == jobs_.end() ? empty_ : found->second;
}

std::optional<absl::string_view> KeySpace::Find(const std::string& job_name,
                                                const std::string& key) const {
  const auto& values = job(job_name).values;
  const auto found = values.find(key);
  if (found == values.end()) return std::nullopt;
  return found->second.bytes();
}

void KeySpace::Charge(Job& job, int64_t bytes) {
  job.bytes += bytes;
  bytes_ += bytes;
}

absl::Status KeySpace::CheckRoom(const std::string& job_name,
                                 Growth growth) const {
  const Job& held = job(job_name);
  const auto over = [&](absl::string_view amount, const char* flag) {
    return absl::ResourceExhaustedError(
        absl::StrCat("job ", Quoted(job_name), " would hold more than ", amount,
                     ", which is the coordinator's ", flag));
  };
  if (growth.keys > 0 && held.keys() + growth.keys > policy_.job_keys)
    return over(absl::StrCat(policy_.job_keys, " keys"), "--job-keys");
  if (growth.bytes > 0 && held.bytes + growth.bytes > policy_.job_bytes)
    return over(FormatBytes(policy_.job_bytes), "--job-bytes");
  if (const int64_t limit = 4 * std::max(policy_.job_bytes, Policy().job_bytes);
      growth.bytes > 0 && bytes_ + growth.bytes > limit)
    return absl::ResourceExhaustedError(absl::StrCat(
        "the store would hold more than ", FormatBytes(limit),
        "; make room with `muster job delete`, or raise --job-bytes"));
  return absl::OkStatus();
}

KeySpace::Job& KeySpace::Begin(const std::string& job_name,
                               WriteBatch& writes) {
  DropVoidRows(job_name, writes);
  Job& job = jobs_[job_name];
  // Trim before the change and not after it, so that watchers can see a
  // revision of any size.
  Trim(job_name, job, kMaxHistory - 1, writes);
  writes.push_back(
      {RowKey(RowKind::kRevision, "", ""), absl::StrCat(++revision_)});
  return job;
}

// History.

void KeySpace::Record(const std::string& job_name, Job& job,
                      const std::string& key, const Value& change,
                      size_t kept_bytes, Stage stage, WriteBatch& writes) {
  wire::v1::StoredChange stored;
  stored.set_key(key);
  stored.set_revision(change.revision);
  if (kept_bytes > 0)
    stored.set_appended_size(static_cast<int64_t>(change.size));
  if (!change.deleted())
    stored.set_value(std::string(change.bytes().substr(kept_bytes)));
  writes.push_back({RowKey(RowKind::kHistory, job_name, "",
                           job.first_row + std::ssize(job.history)),
                    stored.SerializeAsString(), stage});
  job.history_bytes += Cost(key, change.size);
  bytes_ += Cost(key, change.size);
  job.history.emplace_back(key, change);
}

void KeySpace::Trim(const std::string& name, Job& job, size_t most,
                    WriteBatch& writes) {
  const int64_t before = job.forgotten;
  for (; job.history.size() > most || job.history_bytes > kMaxHistoryBytes;
       job.history.pop_front()) {
    const auto& [key, value] = job.history.front();
    job.forgotten = value.revision;
    job.history_bytes -= Cost(key, value.size);
    bytes_ -= Cost(key, value.size);
    DeleteLater(RowKey(RowKind::kHistory, name, "", job.first_row++), writes);
  }
  if (job.forgotten != before)
    writes.push_back(ForgottenRow(name, job.forgotten, Stage::kAtomic));
}

void KeySpace::DropHistory(const std::string& name, WriteBatch& writes) {
  DropVoidRows(name, writes);
  if (!job(name).history.empty()) Trim(name, jobs_.at(name), 0, writes);
}

// Values.

void KeySpace::Store(const std::string& job_name, const std::string& key,
                     Entry& entry, Stage stage, WriteBatch& writes) {
  wire::v1::StoredValue stored;
  stored.set_revision(entry.revision);
  if (entry.origin != entry.revision) stored.set_origin(entry.origin);
  // Lend the bytes to the message, which avoids a copy of up to 8 MiB.
  stored.mutable_value()->swap(*entry.buffer);
  writes.push_back(
      {RowKey(entry.kind, job_name, key), stored.SerializeAsString(), stage});
  stored.mutable_value()->swap(*entry.buffer);
  DeleteAppended(job_name, key, entry, writes);
}

absl::Status KeySpace::Put(const std::string& job_name,
                           absl::Span<const KeyValue> entries,
                           WriteBatch& writes) {
  int64_t cost = 0;
  Growth growth;
  for (const auto& [key, value] : entries) {
    const std::optional<absl::string_view> old = Find(job_name, *key);
    cost += Cost(*key, value->size());
    growth.bytes -= old.has_value() ? Cost(*key, old->size()) : 0;
    growth.keys += old.has_value() ? 0 : 1;
  }
  growth.bytes += cost;
  MUSTER_RETURN_IF_ERROR(CheckRoom(job_name, growth));
  Job& job = Begin(job_name, writes);
  Charge(job, growth.bytes);

  const bool is_large =
      cost > (entries.size() == 1 ? kMaxAtomicValueCost : kMaxAtomicKeysCost);
  const Stage stage = is_large ? Stage::kPreparation : Stage::kAtomic;
  const auto mark = [&] {
    return RowKey(RowKind::kMark, job_name, kUnfinishedMark);
  };
  if (is_large) writes.push_back({mark(), absl::StrCat(revision_), stage});
  for (const auto& [key, value] : entries) {
    const auto [place, is_new] = job.values.try_emplace(*key);
    Entry& entry = place->second;
    if (is_large && !is_new) {
      DeleteLater(RowKey(entry.kind, job_name, *key), writes);
      entry.kind = entry.kind == RowKind::kValue ? RowKind::kOtherValue
                                                 : RowKind::kValue;
    }
    static_cast<Value&>(entry) = MakeValue(*value, revision_);
    entry.origin = revision_;
    Store(job_name, *key, entry, stage, writes);
    Record(job_name, job, *key, entry, /*kept_bytes=*/0, stage, writes);
  }
  if (is_large) writes.push_back({mark(), std::nullopt, Stage::kAtomic});
  return absl::OkStatus();
}

absl::Status KeySpace::Append(const std::string& job_name,
                              const std::string& key, const std::string& suffix,
                              WriteBatch& writes) {
  if (const absl::string_view old = Find(job_name, key).value_or("");
      old.size() < kMinBytesToAppendRows) {
    const std::string value = absl::StrCat(old, suffix);
    return Put(job_name, {{&key, &value}}, writes);
  }
  MUSTER_RETURN_IF_ERROR(CheckRoom(job_name, {.bytes = std::ssize(suffix)}));
  Job& job = Begin(job_name, writes);
  Charge(job, std::ssize(suffix));
  Entry& entry = job.values.at(key);
  entry.size = entry.buffer->append(suffix).size();
  entry.revision = revision_;
  // The rows are merged once they cost as much as the value. On average, an
  // append then writes its own bytes and a constant more.
  if (std::ssize(entry.appended) * Cost(key, 0) > std::ssize(*entry.buffer)) {
    Store(job_name, key, entry, Stage::kAtomic, writes);
  } else {
    entry.appended.push_back(revision_);
    writes.push_back({RowKey(RowKind::kAppended, job_name, key, revision_),
                      suffix, Stage::kAtomic});
  }
  Record(job_name, job, key, entry, entry.size - suffix.size(), Stage::kAtomic,
         writes);
  return absl::OkStatus();
}

void KeySpace::Remove(const std::string& job_name, Job& job,
                      const std::string& key, WriteBatch& writes) {
  const auto node = job.values.extract(key);
  Entry& entry = node.mapped();
  Charge(job, -Cost(key, entry.size));
  writes.push_back(
      {RowKey(entry.kind, job_name, key), std::nullopt, Stage::kAtomic});
  DeleteAppended(job_name, key, entry, writes);
  Record(job_name, job, key, {.revision = revision_}, /*kept_bytes=*/0,
         Stage::kAtomic, writes);
}

void KeySpace::Erase(const std::string& job_name, const std::string& key,
                     WriteBatch& writes) {
  Remove(job_name, Begin(job_name, writes), key, writes);
}

// Queues.

absl::Status KeySpace::Push(const std::string& job_name, const std::string& key,
                            const std::string& value, WriteBatch& writes) {
  MUSTER_RETURN_IF_ERROR(CheckRoom(job_name, {Cost(key, value.size()), 1}));
  Job& job = Begin(job_name, writes);
  job.queues[key].push_back(MakeValue(value, revision_));
  Charge(job, Cost(key, value.size()));
  ++job.queued;
  writes.push_back({RowKey(RowKind::kQueueItem, job_name, key, revision_),
                    value, Stage::kAtomic});
  return absl::OkStatus();
}

void KeySpace::Unpop(const std::string& job_name, const std::string& key,
                     const std::string& value, WriteBatch& writes) {
  Job& job = Begin(job_name, writes);
  std::deque<Value>& queue = job.queues[key];
  // Each popped value was pushed by a revision before the front's, so there is
  // a positive number for it.
  const int64_t number = queue.empty() ? revision_ : queue.front().revision - 1;
  queue.push_front(MakeValue(value, number));
  Charge(job, Cost(key, value.size()));
  ++job.queued;
  writes.push_back({RowKey(RowKind::kQueueItem, job_name, key, number), value,
                    Stage::kAtomic});
}

void KeySpace::RemoveFront(const std::string& job_name, Job& job,
                           const std::string& key, WriteBatch& writes) {
  const auto queue = job.queues.find(key);
  const Value& item = queue->second.front();
  Charge(job, -Cost(key, item.size));
  --job.queued;
  writes.push_back({RowKey(RowKind::kQueueItem, job_name, key, item.revision),
                    std::nullopt, Stage::kAtomic});
  queue->second.pop_front();
  if (queue->second.empty()) job.queues.erase(queue);
}

std::string KeySpace::Pop(const std::string& job_name, const std::string& key,
                          WriteBatch& writes) {
  Job& job = Begin(job_name, writes);
  std::string value = std::move(*job.queues.at(key).front().buffer);
  RemoveFront(job_name, job, key, writes);
  return value;
}

// Meetings and jobs.

void KeySpace::AddMeeting(const std::string& job_name, const std::string& id,
                          WriteBatch& writes) {
  DropVoidRows(job_name, writes);
  if (jobs_[job_name].meetings.insert(id).second)
    writes.push_back(
        {RowKey(RowKind::kMeeting, job_name, id), "", Stage::kPreparation});
}

bool KeySpace::ShrinkMeeting(const std::string& job_name, const std::string& id,
                             WriteBatch& writes) {
  if (!job(job_name).meetings.contains(id)) return true;
  Job& job = Begin(job_name, writes);
  const std::string prefix = id + "/";
  const auto first_of = [&](const auto& map) -> std::optional<std::string> {
    const auto first = map.lower_bound(prefix);
    if (first == map.end() || !absl::StartsWith(first->first, prefix))
      return std::nullopt;
    return first->first;
  };
  for (int i = 0; i < kMeetingKeysAtOnce; ++i) {
    if (const auto key = first_of(job.values)) {
      Remove(job_name, job, *key, writes);
    } else if (const auto queue = first_of(job.queues)) {
      RemoveFront(job_name, job, *queue, writes);
    } else {
      job.meetings.erase(id);
      DeleteLater(RowKey(RowKind::kMeeting, job_name, id), writes);
      return true;
    }
  }
  return false;
}

void KeySpace::DropVoidRows(const std::string& name, WriteBatch& writes) {
  if (job(name).void_rows.empty()) return;
  Job& job = jobs_.at(name);
  writes.push_back(ForgottenRow(name, job.forgotten, Stage::kPreparation));
  // The marks were loaded first, and must be deleted last.
  std::vector<std::string> rows = std::exchange(job.void_rows, {});
  for (std::string& row : std::views::reverse(rows))
    writes.push_back({std::move(row), std::nullopt, Stage::kPreparation});
}

void KeySpace::ClearJob(const std::string& name, WriteBatch& writes) {
  if (!jobs_.contains(name)) return;
  Job job = std::exchange(Begin(name, writes), {});
  jobs_.at(name).forgotten = revision_;
  bytes_ -= job.bytes + job.history_bytes;
  const std::string mark = RowKey(RowKind::kMark, name, kRemovalMark);
  writes.push_back({mark, absl::StrCat(revision_), Stage::kAtomic});
  for (int64_t i = 0; i < std::ssize(job.history); ++i)
    DeleteLater(RowKey(RowKind::kHistory, name, "", job.first_row + i), writes);
  for (auto& [key, entry] : job.values) {
    DeleteLater(RowKey(entry.kind, name, key), writes);
    DeleteAppended(name, key, entry, writes);
  }
  for (const auto& [key, queue] : job.queues) {
    for (const Value& item : queue)
      DeleteLater(RowKey(RowKind::kQueueItem, name, key, item.revision),
                  writes);
  }
  for (const std::string& id : job.meetings)
    DeleteLater(RowKey(RowKind::kMeeting, name, id), writes);
  writes.push_back(ForgottenRow(name, revision_, Stage::kCleanup));
  DeleteLater(mark, writes);
}

void KeySpace::ForgetIfEmpty(const std::string& name, WriteBatch& writes) {
  if (!jobs_.contains(name) || job(name).keys() > 0 ||
      !job(name).meetings.empty())
    return;
  DropHistory(name, writes);
  DeleteLater(RowKey(RowKind::kHistory, name, ""), writes);
  jobs_.erase(name);
}

}  // namespace muster
