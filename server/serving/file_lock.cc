#include "server/serving/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include "core/base/status.h"

namespace muster {

absl::StatusOr<Fd> LockFile(const std::string& path,
                            absl::string_view resource) {
  Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (file.valid() && flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno == EWOULDBLOCK)
    return absl::AlreadyExistsError(
        absl::StrCat(resource, " is in use by another process"));
  return SystemError("cannot use ", resource);
}

}  // namespace muster
