#include "core/coordination/key_space.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "core/base/text.h"
#include "muster/wire/v1/storage.pb.h"

namespace muster {
namespace {

constexpr size_t kMaxHistory = 4096;
constexpr int64_t kMaxHistoryBytes = int64_t{32} << 20;
constexpr size_t kRevisionDigits = 16;

int64_t CostOf(const std::string& key, const KeySpace::Value& value) {
  return KeySpace::Cost(key, value.bytes == nullptr ? 0 : value.bytes->size());
}

std::string QueueRow(const std::string& job, const std::string& key,
                     int64_t revision) {
  return RowKey(RowKind::kQueueItem, job,
                absl::StrCat(key, absl::Hex(revision, absl::kZeroPad16)));
}

std::string HistoryRow(const std::string& job, int64_t number) {
  return RowKey(RowKind::kHistory, job,
                absl::StrCat(absl::Hex(number, absl::kZeroPad16)));
}

}  // namespace

int64_t KeySpace::Cost(const std::string& key, size_t value_bytes) {
  return static_cast<int64_t>(256 + key.size() + value_bytes);
}

const KeySpace::Job& KeySpace::job(const std::string& name) const {
  const auto found = jobs_.find(name);
  return found == jobs_.end() ? empty_ : found->second;
}

const std::string* KeySpace::Find(const std::string& job_name,
                                  const std::string& key) const {
  const auto& values = job(job_name).values;
  const auto found = values.find(key);
  return found == values.end() ? nullptr : found->second.bytes.get();
}

void KeySpace::Charge(Job& job, int64_t bytes) {
  job.bytes += bytes;
  bytes_ += bytes;
}

absl::Status KeySpace::Begin(const std::string& job_name, Growth growth,
                             WriteBatch& writes) {
  const Job& held = job(job_name);
  const auto over = [&](absl::string_view amount, const char* flag) {
    return absl::ResourceExhaustedError(
        absl::StrCat("job ", Quoted(job_name), " would hold more than ", amount,
                     ", which is the coordinator's ", flag));
  };
  if (growth.keys > 0 &&
      std::ssize(held.values) + held.queued + growth.keys > policy_.job_keys)
    return over(absl::StrCat(policy_.job_keys, " keys"), "--job-keys");
  if (growth.bytes > 0 && held.bytes + growth.bytes > policy_.job_bytes)
    return over(FormatBytes(policy_.job_bytes), "--job-bytes");
  if (const int64_t limit = 4 * std::max(policy_.job_bytes, Policy().job_bytes);
      growth.bytes > 0 && bytes_ + growth.bytes > limit)
    return absl::ResourceExhaustedError(
        absl::StrCat("the store would hold more than ", FormatBytes(limit)));
  // Trimming here, not later, lets watchers see a revision of any size.
  Trim(job_name, jobs_[job_name], kMaxHistory - 1, writes);

  writes.push_back(
      {RowKey(RowKind::kRevision, "", ""), absl::StrCat(++revision_)});
  return absl::OkStatus();
}

void KeySpace::DropHistory(const std::string& name, WriteBatch& writes) {
  if (!job(name).history.empty()) Trim(name, jobs_.at(name), 0, writes);
}

void KeySpace::Trim(const std::string& name, Job& job, size_t most,
                    WriteBatch& writes) {
  const int64_t before = job.first_row.value_or(-1);
  int64_t row = job.first_row.value_or(0);
  for (; job.history.size() > most || job.history_bytes > kMaxHistoryBytes;
       job.history.pop_front()) {
    const auto& [key, value] = job.history.front();
    job.forgotten = value.revision;
    job.history_bytes -= CostOf(key, value);
    bytes_ -= CostOf(key, value);
    writes.push_back({HistoryRow(name, row++), std::nullopt});
  }
  job.first_row = row;
  if (row != before)
    writes.push_back(
        {RowKey(RowKind::kHistory, name, ""), absl::StrCat(job.forgotten)});
}

void KeySpace::Remember(Job& job, std::string key, Value change) {
  job.history_bytes += CostOf(key, change);
  bytes_ += CostOf(key, change);
  job.history.emplace_back(std::move(key), std::move(change));
}

void KeySpace::Put(const std::string& job_name, const std::string& key,
                   std::optional<std::string> value, WriteBatch& writes) {
  Job& job = jobs_[job_name];
  if (const auto old = job.values.extract(key))
    Charge(job, -CostOf(key, old.mapped()));
  Value change = {nullptr, revision_};
  RowChange& row =
      writes.emplace_back(RowChange{RowKey(RowKind::kValue, job_name, key)});
  if (value.has_value()) {
    wire::v1::StoredValue stored;
    stored.set_value(*std::move(value));
    stored.set_revision(revision_);
    row.value = stored.SerializeAsString();
    change.bytes =
        std::make_shared<const std::string>(std::move(*stored.mutable_value()));
    Charge(job, CostOf(key, job.values[key] = change));
  }
  wire::v1::StoredChange stored;
  stored.set_key(key);
  stored.set_revision(revision_);
  if (change.bytes != nullptr) stored.set_value(*change.bytes);
  writes.push_back({HistoryRow(job_name, job.first_row.value_or(0) +
                                             std::ssize(job.history)),
                    stored.SerializeAsString()});
  Remember(job, key, std::move(change));
}

void KeySpace::Push(const std::string& job_name, const std::string& key,
                    const std::string& value, WriteBatch& writes) {
  Job& job = jobs_[job_name];
  job.queues[key].push_back(
      {std::make_shared<const std::string>(value), revision_});
  Charge(job, Cost(key, value.size()));
  ++job.queued;
  writes.push_back({QueueRow(job_name, key, revision_), value});
}

std::string KeySpace::Pop(const std::string& job_name, const std::string& key,
                          WriteBatch& writes) {
  Job& job = jobs_[job_name];
  std::deque<Value>& queue = job.queues.at(key);
  const Value item = std::move(queue.front());
  queue.pop_front();
  if (queue.empty()) job.queues.erase(key);
  Charge(job, -CostOf(key, item));
  --job.queued;
  writes.push_back({QueueRow(job_name, key, item.revision), std::nullopt});
  return *item.bytes;
}

void KeySpace::RemoveJob(const std::string& name, WriteBatch& writes) {
  const auto node = jobs_.extract(name);
  if (!node) return;
  const Job& job = node.mapped();
  bytes_ -= job.bytes + job.history_bytes;
  const auto remove = [&](std::string row) {
    writes.push_back({std::move(row), std::nullopt});
  };
  for (const auto& [key, value] : job.values)
    remove(RowKey(RowKind::kValue, name, key));
  for (const auto& [key, queue] : job.queues) {
    for (const Value& item : queue) remove(QueueRow(name, key, item.revision));
  }
  for (int64_t i = 0; i < std::ssize(job.history); ++i)
    remove(HistoryRow(name, job.first_row.value_or(0) + i));
  remove(RowKey(RowKind::kHistory, name, ""));
}

bool KeySpace::LoadHistory(Job& job, const std::string& name,
                           absl::string_view value) {
  if (name.empty()) {
    job.first_row = 0;
    return absl::SimpleAtoi(value, &job.forgotten);
  }
  int64_t row = 0;
  wire::v1::StoredChange stored;
  if (!absl::SimpleHexAtoi(name, &row) ||
      !stored.ParseFromArray(value.data(), static_cast<int>(value.size())))
    return false;
  if (job.history.empty()) job.first_row = row;
  Remember(
      job, stored.key(),
      {stored.has_value() ? std::make_shared<const std::string>(stored.value())
                          : nullptr,
       stored.revision()});
  return true;
}

bool KeySpace::Load(RowKind kind, const std::string& job_name,
                    const std::string& name, absl::string_view value) {
  if (kind == RowKind::kRevision) {
    if (!absl::SimpleAtoi(value, &revision_)) return false;
    // This row is the last of the store's. Version 1 stored no history.
    for (auto& [unused, job] : jobs_) {
      if (!job.first_row.has_value()) job.forgotten = revision_;
    }

    return true;
  }
  Job& job = jobs_[job_name];
  if (kind == RowKind::kHistory) return LoadHistory(job, name, value);
  if (kind == RowKind::kValue) {
    wire::v1::StoredValue stored;
    if (!stored.ParseFromArray(value.data(), static_cast<int>(value.size())))
      return false;
    Charge(job,
           CostOf(name, job.values[name] = {
                            std::make_shared<const std::string>(stored.value()),
                            stored.revision()}));
    return true;
  }
  int64_t revision = 0;
  if (name.size() < kRevisionDigits ||
      !absl::SimpleHexAtoi(name.substr(name.size() - kRevisionDigits),
                           &revision))
    return false;
  const std::string key = name.substr(0, name.size() - kRevisionDigits);
  job.queues[key].push_back(
      {std::make_shared<const std::string>(value), revision});
  Charge(job, Cost(key, value.size()));
  ++job.queued;
  return true;
}

}  // namespace muster
