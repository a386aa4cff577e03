#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_H_

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/coordination/rows.h"

namespace muster {

// Where the coordinator's rows last. Its calls block, and come one at a time.
class Storage {
 public:
  virtual ~Storage() = default;

  // Visits all rows in the order of their keys' bytes. It comes before any
  // commit. What was stored stays untouched until it has succeeded once.
  virtual absl::Status Load(absl::FunctionRef<absl::Status(
                                absl::string_view key, absl::string_view value)>
                                visit) = 0;
  // Returns once the batch is durable. After an error, all of it may be or
  // none. A full disk gives RESOURCE_EXHAUSTED.
  virtual absl::Status Commit(const WriteBatch& batch) = 0;
};

// Rows in the SQLite database of a data folder, which it creates at need and
// keeps other coordinators out of.
absl::StatusOr<std::unique_ptr<Storage>> OpenSqliteStorage(
    const std::string& folder);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_H_
