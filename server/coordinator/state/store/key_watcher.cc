#include "server/coordinator/state/store/key_watcher.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace muster {
namespace {

// A message is closed once it has passed this size.
constexpr int64_t kMessageBytes = 1 << 20;

constexpr int kMaxSilences = 256;

// Returns what the change adds to the message's size.
int64_t AddChange(const std::string& key, const KeySpace::Value& value,
                  v1::WatchResponse& response) {
  v1::KeyChange& change = *response.add_changes();
  change.set_key(key);
  change.set_revision(value.revision);
  change.set_deleted(value.deleted());
  if (!value.deleted()) change.set_value(std::string(value.bytes()));
  return KeySpace::Cost(key, change.value().size());
}

}  // namespace

absl::StatusOr<std::optional<v1::WatchResponse>> KeyWatcher::Next(
    const KeySpace& keys) {
  const KeySpace::Job& job = keys.job(request_.job());
  if (!request_.has_after_revision()) {
    request_.set_after_revision(keys.revision());
    listing_ = request_.prefix();
  }
  if (listing_.has_value())
    return std::optional(
        ListExisting(job, *std::exchange(listing_, std::nullopt)));

  const int64_t after = request_.after_revision();
  if (after < job.forgotten || after > keys.revision()) {
    return absl::OutOfRangeError(
        absl::StrCat("cannot watch after revision ", after,
                     ": the store keeps the changes from ", job.forgotten,
                     " to ", keys.revision()));
  }
  v1::WatchResponse response;
  response.set_revision(keys.revision());
  int64_t bytes = 0;
  auto change = std::partition_point(
      job.history.begin(), job.history.end(),
      [&](const auto& entry) { return entry.second.revision <= after; });
  for (; change != job.history.end() &&
         change->second.revision <= response.revision();
       ++change) {
    if (absl::StartsWith(change->first, request_.prefix()))
      bytes += AddChange(change->first, change->second, response);
    if (bytes > kMessageBytes) response.set_revision(change->second.revision);
  }
  request_.set_after_revision(response.revision());
  // Occasionally send an empty message to advance the client's revision. If the
  // client resumed from a much older revision, that history might be gone.
  if (response.changes().empty() && ++silences_ < kMaxSilences)
    return std::nullopt;
  silences_ = 0;
  return response;
}

v1::WatchResponse KeyWatcher::ListExisting(const KeySpace::Job& job,
                                           const std::string& from) {
  v1::WatchResponse response;
  int64_t bytes = 0;
  for (auto entry = job.values.lower_bound(from);
       entry != job.values.end() &&
       absl::StartsWith(entry->first, request_.prefix());
       ++entry) {
    if (bytes > kMessageBytes) {
      listing_ = entry->first;
      return response;
    }
    // Keys that changed after the watch started are sent later, from the
    // history.
    if (entry->second.revision <= request_.after_revision())
      bytes += AddChange(entry->first, entry->second, response);
  }
  response.set_revision(request_.after_revision());
  return response;
}

}  // namespace muster
