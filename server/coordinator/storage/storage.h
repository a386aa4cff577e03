#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_STORAGE_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_STORAGE_H_

#include <xxhash.h>

#include <cstdint>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/coordinator/state/base/rows.h"

namespace muster {

// Where the coordinator's rows last. Its calls block, and come one at a time.
class Storage {
 public:
  using Visit = absl::FunctionRef<absl::Status(absl::string_view key,
                                               absl::string_view value)>;

  virtual ~Storage() = default;

  // Visits all rows in the order of their keys' bytes. It comes before any
  // commit, and again after one that has failed. What was stored stays
  // untouched until it has succeeded once.
  virtual absl::Status Load(Visit visit) = 0;

  // Returns once the batch is durable. After an error, all of it may be or
  // none, or all up to a change of Stage::kPreparation or kCleanup. A full disk
  // gives RESOURCE_EXHAUSTED.
  virtual absl::Status Commit(const WriteBatch& batch) = 0;

  // Gives some of the room that deleted rows took back to the system, in a few
  // milliseconds. Returns whether there is more.
  virtual bool Tidy() { return false; }

  // Whether another coordinator can take it over. A commit, also an empty one,
  // then proves that none had. Once a load has failed, so does every commit.
  virtual bool shared() const { return false; }
};

// Databases notice damage to their own structures, but not to what those hold.
inline int64_t RowChecksum(absl::string_view key, absl::string_view value) {
  return static_cast<int64_t>(XXH3_64bits_withSeed(
      value.data(), value.size(), XXH3_64bits(key.data(), key.size())));
}

// Rows in the SQLite database of a data folder, which it creates at need and
// keeps other coordinators out of.
absl::StatusOr<std::unique_ptr<Storage>> OpenSqliteStorage(
    const std::string& folder);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_STORAGE_H_
