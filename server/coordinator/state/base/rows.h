#ifndef MUSTER_SERVER_COORDINATOR_STATE_BASE_ROWS_H_
#define MUSTER_SERVER_COORDINATOR_STATE_BASE_ROWS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace muster {

// The coordinator's durable state is a map of rows, which any ordered key-value
// store can hold. A key is `kind | job | NUL | name`.
inline constexpr int kStorageVersion = 3;
// Version 3 only adds kinds of rows and fields, so the rows of version 2 are
// read as they are.
inline constexpr int kOldestStorageVersion = 2;

// Rows are loaded in the order of these letters, and loading depends on it.
enum class RowKind : char {
  // Marks a write of the job that takes several commits, and holds its revision
  // in decimal. Under kRemovalMark, all of the job's store rows are void. Under
  // kUnfinishedMark, the rows with that revision are.
  kMark = 'd',
  // A StoredReply with only the time of the latest reply that was dropped:
  // under the replies' type for a job, and under no job or name for all jobs.
  kForgottenReplies = 'f',
  // A StoredGroup under its name.
  kGroup = 'g',
  // A StoredChange under a number that counts the job's changes. Under no name,
  // in decimal, the revision after which the job has them all.
  kHistory = 'h',
  // A StoredValue under its key. A large write uses the kind that the old value
  // does not, so that the old one stays until the write is complete. If a key
  // has both, the later revision counts.
  kValue = 'k',
  kOtherValue = 'l',
  // Empty, under the id of a meeting. The keys below that id are Muster's own.
  kMeeting = 'm',
  // A StoredDecision under its group's name.
  kDecision = 'o',
  // Raw bytes that were appended to a large value, under its key and the number
  // of the revision. They count if the StoredValue is older.
  kAppended = 'p',
  // A queue's raw item, under the queue's key and a number that orders the
  // items, which is usually the revision that pushed it.
  kQueueItem = 'q',
  // A StoredReply under its request id.
  kReply = 'r',
  // No job or name. The store's revision, in decimal.
  kRevision = 'v',
};

inline constexpr char kRemovalMark[] = "removal";
inline constexpr char kUnfinishedMark[] = "unfinished";

inline std::string RowKey(RowKind kind, absl::string_view job,
                          absl::string_view name) {
  return absl::StrCat(std::string(1, static_cast<char>(kind)), job,
                      std::string(1, '\0'), name);
}

// A number at the end of a name has this many hexadecimal digits.
inline constexpr size_t kRowNumberDigits = 16;

inline std::string RowKey(RowKind kind, absl::string_view job,
                          absl::string_view name, int64_t number) {
  return absl::StrCat(RowKey(kind, job, name),
                      absl::Hex(number, absl::kZeroPad16));
}

inline absl::string_view JobOfRow(absl::string_view key) {
  return key.substr(1, key.find('\0', 1) - 1);
}

// How a change may be scheduled. A job's store can be given so much to write
// that other jobs must not wait for it, so its changes are committed in a queue
// of their own, a part at a time.
enum class Stage : char {
  // Goes into the next commit, with all such changes of its step.
  kShared,
  // The rest are in the job's queue, where a step's changes are sorted into
  // this order. Only those that are kAtomic need to be in one commit.
  kPreparation,
  kAtomic,
  kCleanup,
};

struct RowChange {
  std::string key;
  // None deletes the row.
  std::optional<std::string> value;
  Stage stage = Stage::kShared;
};

// Changes that are applied in order.
using WriteBatch = std::vector<RowChange>;

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_BASE_ROWS_H_
