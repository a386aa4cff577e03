#ifndef MUSTER_CORE_COORDINATION_ROWS_H_
#define MUSTER_CORE_COORDINATION_ROWS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace muster {

// The coordinator's durable state is a map of rows, which any ordered key-value
// store can hold. A key is `kind | job | NUL | name`.
inline constexpr int kStorageVersion = 2;

enum class RowKind : char {
  // No job or name. The store's revision, in decimal.
  kRevision = 'v',
  // A StoredValue under its key.
  kValue = 'k',
  // A queue's raw item, under the queue's key and 16 hexadecimal digits of the
  // revision that pushed it.
  kQueueItem = 'q',
  // A StoredGroup under its name.
  kGroup = 'g',
  // A StoredDecision under its group's name.
  kDecision = 'o',
  // A StoredChange under 16 hexadecimal digits that count the job's changes.
  // Under
  // no name, in decimal, the revision after which the job has them all.
  kHistory = 'h',
  // A StoredReply under its request id.
  kReply = 'r',
};

inline std::string RowKey(RowKind kind, absl::string_view job,
                          absl::string_view name) {
  return absl::StrCat(std::string(1, static_cast<char>(kind)), job,
                      std::string(1, '\0'), name);
}

struct RowChange {
  std::string key;
  // None deletes the row.
  std::optional<std::string> value;
};

// Changes that become durable together, applied in order.
using WriteBatch = std::vector<RowChange>;

}  // namespace muster

#endif  // MUSTER_CORE_COORDINATION_ROWS_H_
