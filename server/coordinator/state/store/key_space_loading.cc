// Builds a KeySpace from its stored rows. A crash may have left the rows in the
// middle of a large write or of a job's removal.

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "muster/wire/v1/storage.pb.h"
#include "server/coordinator/state/store/key_space.h"

namespace muster {

bool KeySpace::Load(RowKind kind, const std::string& job_name,
                    const std::string& name, absl::string_view value) {
  if (kind == RowKind::kRevision) {
    // This is the last of the store's rows.
    for (auto& [each_name, job] : jobs_) FinishLoading(each_name, job);
    return absl::SimpleAtoi(value, &revision_);
  }
  Job& job = jobs_[job_name];
  if (kind == RowKind::kHistory && name.empty())
    return job.was_removed || absl::SimpleAtoi(value, &job.forgotten);
  if (kind == RowKind::kMark || job.was_removed) {
    job.void_rows.push_back(RowKey(kind, job_name, name));
    return kind != RowKind::kMark || LoadMark(job, name, value);
  }
  switch (kind) {
    case RowKind::kHistory:
      return LoadHistory(job_name, job, name, value);
    case RowKind::kValue:
    case RowKind::kOtherValue:
      return LoadValue(kind, job_name, job, name, value);
    case RowKind::kMeeting:
      return job.meetings.insert(name).second;
    default:
      return LoadNumbered(kind, job_name, job, name, value);
  }
}

bool KeySpace::LoadMark(Job& job, const std::string& name,
                        absl::string_view value) {
  if (name == kUnfinishedMark) return absl::SimpleAtoi(value, &job.unfinished);
  job.was_removed = true;
  return name == kRemovalMark && absl::SimpleAtoi(value, &job.forgotten);
}

bool KeySpace::LoadHistory(const std::string& job_name, Job& job,
                           const std::string& name, absl::string_view value) {
  int64_t row = 0;
  wire::v1::StoredChange stored;
  if (!absl::SimpleHexAtoi(name, &row) ||
      !stored.ParseFromArray(value.data(), static_cast<int>(value.size())))
    return false;
  if (stored.revision() <= job.forgotten ||
      stored.revision() == job.unfinished) {
    job.void_rows.push_back(RowKey(RowKind::kHistory, job_name, name));
    return true;
  }
  if (job.history.empty()) job.first_row = row;
  Value change = {.revision = stored.revision()};
  if (stored.has_value())
    change = MakeValue(std::move(*stored.mutable_value()), stored.revision());
  // An append gets the rest of its bytes once the values are loaded.
  change.size = std::max<size_t>(change.size, stored.appended_size());
  job.history.emplace_back(stored.key(), std::move(change));
  return true;
}

bool KeySpace::LoadValue(RowKind kind, const std::string& job_name, Job& job,
                         const std::string& key, absl::string_view value) {
  wire::v1::StoredValue stored;
  if (!stored.ParseFromArray(value.data(), static_cast<int>(value.size())))
    return false;
  const auto rival = job.values.find(key);
  const bool has_rival = rival != job.values.end();
  if (stored.revision() == job.unfinished ||
      (has_rival && rival->second.revision > stored.revision())) {
    job.void_rows.push_back(RowKey(kind, job_name, key));
    return true;
  }
  if (has_rival)
    job.void_rows.push_back(RowKey(rival->second.kind, job_name, key));
  job.values[key] = {
      MakeValue(std::move(*stored.mutable_value()), stored.revision()), kind,
      stored.origin() == 0 ? stored.revision() : stored.origin()};
  return true;
}

bool KeySpace::LoadNumbered(RowKind kind, const std::string& job_name, Job& job,
                            const std::string& name, absl::string_view value) {
  int64_t number = 0;
  if (name.size() < kRowNumberDigits ||
      !absl::SimpleHexAtoi(name.substr(name.size() - kRowNumberDigits),
                           &number))
    return false;
  const std::string key = name.substr(0, name.size() - kRowNumberDigits);
  if (kind == RowKind::kQueueItem) {
    job.queues[key].push_back(MakeValue(std::string(value), number));
    Charge(job, Cost(key, value.size()));
    ++job.queued;
    return true;
  }
  const auto found = job.values.find(key);
  if (found == job.values.end() || found->second.revision > number) {
    job.void_rows.push_back(RowKey(kind, job_name, name));
    return true;
  }
  Entry& entry = found->second;
  entry.size = entry.buffer->append(value.data(), value.size()).size();
  entry.revision = number;
  entry.appended.push_back(number);
  return true;
}

void KeySpace::FinishLoading(const std::string& job_name, Job& job) {
  for (const auto& [key, entry] : job.values)
    Charge(job, Cost(key, entry.size));
  // An append's bytes come from the key's value or from its previous change.
  absl::flat_hash_map<absl::string_view, const Value*> previous;
  for (auto& [key, change] : job.history) {
    const Value* before = std::exchange(previous[key], &change);
    if (change.deleted() || change.buffer->size() == change.size) continue;
    const auto now = job.values.find(key);
    if (now != job.values.end() && now->second.origin <= change.revision &&
        now->second.size >= change.size) {
      change.buffer = now->second.buffer;
    } else if (before != nullptr && !before->deleted() &&
               before->buffer->size() + change.buffer->size() == change.size) {
      before->buffer->append(*change.buffer);
      change.buffer = before->buffer;
    } else {
      job.forgotten = change.revision;
      previous.erase(key);
    }
  }
  while (!job.history.empty() &&
         job.history.front().second.revision <= job.forgotten) {
    job.void_rows.push_back(
        RowKey(RowKind::kHistory, job_name, "", job.first_row++));
    job.history.pop_front();
  }
  for (const auto& [key, change] : job.history)
    job.history_bytes += Cost(key, change.size);
  bytes_ += job.history_bytes;
}

}  // namespace muster
