#include "server/coordinator/storage/etcd/compactor.h"

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "server/coordinator/storage/etcd/keys.h"

namespace muster {
namespace {

constexpr size_t kBytesBetweenAttempts = size_t{64} << 20;
constexpr absl::Duration kTimeBetweenAttempts = absl::Minutes(5);
constexpr absl::Duration kTimeBetweenWarnings = absl::Minutes(30);
constexpr absl::Duration kCompactionLimit = absl::Seconds(1);

constexpr char kLeaveItToEtcd[] =
    "run etcd with --auto-compaction-retention and pass --etcd-keep-history";

}  // namespace

Compactor::Compactor(const EtcdOptions& options)
    : policy_(options.compaction), client_(options) {
  AddCoordinator(options.prefix);
}

void Compactor::NoteWrite(size_t bytes, int64_t revision) {
  if (policy_ == EtcdCompaction::kNever) return;
  bytes_since_ += bytes;
  if (bytes_since_ < kBytesBetweenAttempts && Now() < next_attempt_) return;
  const int64_t compact_to = revision_ == 0 ? revision : revision_;
  absl::Status status = Compact(compact_to);
  // The client has moved on to another member of etcd.
  if (absl::IsUnavailable(status)) status = Compact(compact_to);
  if (!status.ok()) NoteFailure(status);
  revision_ = revision;
  bytes_since_ = 0;
  next_attempt_ = Now() + kTimeBetweenAttempts;
}

absl::Status Compactor::Compact(int64_t revision) {
  std::optional<std::string> foreign;
  if (policy_ != EtcdCompaction::kAlways) {
    MUSTER_ASSIGN_OR_RETURN(foreign, FindForeignKey());
  }
  if (foreign.has_value()) {
    Warn(absl::StrCat(
        "not compacting etcd's history, because etcd also holds keys that are "
        "not Muster's, such as ",
        Quoted(*foreign),
        ". Unless something compacts it, etcd fills up: ", kLeaveItToEtcd,
        ", or pass --etcd-compact to drop the history of all keys"));
    ++counts_.skipped;
    return absl::OkStatus();
  }
  absl::Status status = client_.Compact(revision, kCompactionLimit);
  // OUT_OF_RANGE means that the history is compacted that far already.
  if (!status.ok() && !absl::IsOutOfRange(status)) return status;
  ++counts_.done;
  return absl::OkStatus();
}

void Compactor::NoteFailure(const absl::Status& error) {
  Warn(absl::StrCat(
      "cannot compact etcd's history: ", error.message(),
      ". Unless something compacts it, etcd fills up: ",
      absl::IsPermissionDenied(error)
          ? "give the user of --etcd-cert the role \"root\" in etcd, or "
          : "if this goes on, ",
      kLeaveItToEtcd));
  ++counts_.failed;
}

// Reads only the gaps between the known ranges, because etcd spends time on
// every key in a range, even if the request has a limit.
absl::StatusOr<std::optional<std::string>> Compactor::FindForeignKey() {
  // For etcd, this is the smallest key when used as a start, and means "no
  // bound" when used as an end.
  const std::string extreme(1, '\0');
  const std::string format = EtcdKeys().format();
  for (std::string start = extreme;;) {
    const auto next = own_ranges_.lower_bound(start);
    const bool is_last = next == own_ranges_.end();
    MUSTER_ASSIGN_OR_RETURN(const std::string key,
                            FirstKey(start, is_last ? extreme : next->first));
    if (key.empty() && is_last) return std::optional<std::string>();
    if (key.empty()) {
      start = next->second;
      continue;
    }
    // If the key belongs to another coordinator, it must be the format key,
    // which sorts first.
    if (!key.ends_with('/' + format)) return std::optional(key);
    const EtcdKeys other = {key.substr(0, key.size() - format.size())};
    MUSTER_ASSIGN_OR_RETURN(const std::string last_write,
                            FirstKey(other.last_write(), ""));
    if (last_write.empty()) return std::optional(key);
    AddCoordinator(other.prefix);
  }
}

absl::StatusOr<std::string> Compactor::FirstKey(const std::string& start,
                                                const std::string& end) {
  Etcd::Transaction look;
  Etcd::Range& range = *look.add_then()->mutable_read();
  range.set_key(start);
  range.set_end(end);
  range.set_limit(1);
  range.set_keys_only(true);
  MUSTER_ASSIGN_OR_RETURN(const Etcd::TransactionReply reply,
                          client_.Transact(look, kCompactionLimit));
  return EntryAt(reply, 0).key();
}

void Compactor::AddCoordinator(const std::string& prefix) {
  const EtcdKeys keys = {prefix};
  for (const std::string& key :
       {keys.format(), keys.last_write(), keys.leader()})
    own_ranges_[key] = key + '\0';
  for (const std::string& folder : {keys.log(), keys.pieces(), keys.rows()})
    own_ranges_[folder] = EtcdFolder(folder).end();
}

void Compactor::Warn(const std::string& message) {
  if (message == last_warning_ && Now() < next_warning_) return;
  last_warning_ = message;
  Log(LogLevel::kWarning, message);
  next_warning_ = Now() + kTimeBetweenWarnings;
}

}  // namespace muster
