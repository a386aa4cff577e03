#ifndef MUSTER_SERVER_SERVING_FILE_LOCK_H_
#define MUSTER_SERVER_SERVING_FILE_LOCK_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/io/fd.h"

namespace muster {

// Locks the file `path`, and creates it if necessary. The lock is held until
// the returned descriptor is closed. If another process holds the lock, the
// error says that `resource` is in use.
absl::StatusOr<Fd> LockFile(const std::string& path,
                            absl::string_view resource);

}  // namespace muster

#endif  // MUSTER_SERVER_SERVING_FILE_LOCK_H_
