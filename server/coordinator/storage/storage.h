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

// The interface to durable storage for the coordinator's rows. Its methods
// block, and must be called one at a time.
class Storage {
 public:
  using Visit = absl::FunctionRef<absl::Status(absl::string_view key,
                                               absl::string_view value)>;

  virtual ~Storage() = default;

  // Visits all rows in the byte order of their keys. It must be called before
  // the first commit, and again after a failed commit. The stored data is not
  // modified until Load() has succeeded once.
  virtual absl::Status Load(Visit visit) = 0;

  // Returns once the batch is durable. After an error, the storage may hold all
  // of the batch, none of it, or a prefix that ends with a change of
  // Stage::kPreparation or kCleanup. A full disk gives RESOURCE_EXHAUSTED.
  virtual absl::Status Commit(const WriteBatch& batch) = 0;

  // Returns some of the space of deleted rows to the system, which takes a few
  // milliseconds. The result says whether there is more to return.
  virtual bool Tidy() { return false; }

  // Whether another coordinator can take over this storage. If so, a successful
  // commit, even an empty one, proves that none has taken over. Also, every
  // commit then fails once a load has failed.
  virtual bool shared() const { return false; }
};

// Databases detect damage to their own structures, but not to the data in them,
// so each row is stored with this checksum.
inline int64_t RowChecksum(absl::string_view key, absl::string_view value) {
  return static_cast<int64_t>(XXH3_64bits_withSeed(
      value.data(), value.size(), XXH3_64bits(key.data(), key.size())));
}

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_STORAGE_H_
