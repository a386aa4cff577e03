#include "core/coordination/key_space.h"

#include "absl/strings/numbers.h"
#include "core/base/text.h"
#include "muster/wire/v1/storage.pb.h"

namespace muster {
namespace {

constexpr int64_t kMaxJobBytes = int64_t{1} << 30;
constexpr int64_t kMaxStoreBytes = int64_t{4} << 30;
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

KeySpace::Job& KeySpace::Open(const std::string& name) {
  return jobs_.try_emplace(name, empty_).first->second;
}

void KeySpace::Charge(Job& job, int64_t bytes) {
  job.bytes += bytes;
  bytes_ += bytes;
}

absl::Status KeySpace::Begin(const std::string& job_name, int64_t growth,
                             WriteBatch& writes) {
  if (growth > 0 && job(job_name).bytes + growth > kMaxJobBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("job ", Quoted(job_name), " would hold more than ",
                     FormatBytes(kMaxJobBytes)));
  }
  if (growth > 0 && bytes_ + growth > kMaxStoreBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the store would hold more than ", FormatBytes(kMaxStoreBytes)));
  }
  // Trimming here, not later, lets watchers see a revision of any size.
  for (Job& job = Open(job_name); job.history.size() >= kMaxHistory ||
                                  job.history_bytes > kMaxHistoryBytes;
       job.history.pop_front()) {
    const auto& [key, value] = job.history.front();
    job.forgotten = value.revision;
    job.history_bytes -= CostOf(key, value);
    bytes_ -= CostOf(key, value);
  }
  writes.push_back(
      {RowKey(RowKind::kRevision, "", ""), absl::StrCat(++revision_)});
  return absl::OkStatus();
}

void KeySpace::Put(const std::string& job_name, const std::string& key,
                   std::optional<std::string> value, WriteBatch& writes) {
  Job& job = Open(job_name);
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
  job.history_bytes += CostOf(key, change);
  bytes_ += CostOf(key, change);
  job.history.emplace_back(key, std::move(change));
}

void KeySpace::Push(const std::string& job_name, const std::string& key,
                    const std::string& value, WriteBatch& writes) {
  Job& job = Open(job_name);
  job.queues[key].push_back(
      {std::make_shared<const std::string>(value), revision_});
  Charge(job, Cost(key, value.size()));
  writes.push_back({QueueRow(job_name, key, revision_), value});
}

std::string KeySpace::Pop(const std::string& job_name, const std::string& key,
                          WriteBatch& writes) {
  Job& job = Open(job_name);
  std::deque<Value>& queue = job.queues.at(key);
  const Value item = std::move(queue.front());
  queue.pop_front();
  if (queue.empty()) job.queues.erase(key);
  Charge(job, -CostOf(key, item));
  writes.push_back({QueueRow(job_name, key, item.revision), std::nullopt});
  return *item.bytes;
}

bool KeySpace::Load(RowKind kind, const std::string& job_name,
                    const std::string& name, absl::string_view value) {
  if (kind == RowKind::kRevision) {
    if (!absl::SimpleAtoi(value, &revision_)) return false;
    // History is not stored. This row is the last of the store's.
    empty_.forgotten = revision_;
    for (auto& [unused, job] : jobs_) job.forgotten = revision_;
    return true;
  }
  Job& job = Open(job_name);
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
  return true;
}

}  // namespace muster
