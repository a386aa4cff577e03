#include "core/tensor/shared_memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <utility>

#include "core/base/process.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "muster/tensor.h"

namespace muster {
namespace {

absl::StatusOr<std::byte*> Map(const Fd& fd, int64_t size) {
  void* data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (data == MAP_FAILED)
    return SystemError("cannot map ", FormatBytes(size), " of shared memory");
  return static_cast<std::byte*>(data);
}

// Reserving more memory than the cgroup or the machine has would trigger the
// OOM killer. The kernel's overcommit check does not apply to a memfd, so this
// function tests the size with a private mapping, to which it does apply.
bool HasRoomFor(int64_t size) {
  if (size > MemoryHeadroom()) {
    errno = ENOMEM;
    return false;
  }
  void* probe = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return probe != MAP_FAILED && munmap(probe, size) == 0;
}

bool Reserve(const Fd& fd, int64_t size) {
  while (fallocate(fd.get(), 0, 0, size) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<std::unique_ptr<SharedMemory>> SharedMemory::Create(
    int64_t size, Pages pages) {
  Fd fd(memfd_create("muster", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid() || ftruncate(fd.get(), size) != 0 ||
      (pages == Pages::kReserved && !(HasRoomFor(size) && Reserve(fd, size))) ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) !=
          0) {
    return SystemError("cannot allocate ", FormatBytes(size),
                       " of shared memory");
  }
  MUSTER_ASSIGN_OR_RETURN(std::byte * data, Map(fd, size));
  std::unique_ptr<SharedMemory> memory(new SharedMemory(data, size));
  memory->fd_ = std::move(fd);
  return memory;
}

absl::StatusOr<std::unique_ptr<SharedMemory>> SharedMemory::Open(const Fd& fd,
                                                                 Pages pages) {
  // Check the seal first, because the size can change until the file is sealed.
  // Huge pages are rejected, because accessing them can crash when the system's
  // pool of huge pages is empty.
  const int seals = fcntl(fd.get(), F_GET_SEALS);
  struct statfs system;
  struct stat file;
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 ||
      fstatfs(fd.get(), &system) != 0 || system.f_type != TMPFS_MAGIC ||
      fstat(fd.get(), &file) != 0 || file.st_size > kMaxTensorBytes) {
    return Invalid("shared memory must be a sealed memfd of at most ",
                   FormatBytes(kMaxTensorBytes));
  }
  if (pages == Pages::kReserved && file.st_blocks * 512 < file.st_size)
    return Invalid("a shared buffer must have all its pages allocated");
  MUSTER_ASSIGN_OR_RETURN(std::byte * data, Map(fd, file.st_size));
  return std::unique_ptr<SharedMemory>(new SharedMemory(data, file.st_size));
}

SharedMemory::~SharedMemory() { munmap(data_, size_); }

absl::Status SharedMemory::Remap() {
  if (!HasRoomFor(size_) ||
      mmap(data_, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED,
           fd_.get(), 0) == MAP_FAILED)
    return SystemError("cannot allocate ", FormatBytes(size_));
  // A page of a private mapping shows changes to the file until the page is
  // first written. So write one byte of each page back unchanged. The write is
  // atomic, so it cannot undo a concurrent write by another thread.
  const int64_t page_bytes = sysconf(_SC_PAGESIZE);
  for (int64_t offset = 0; offset < size_; offset += page_bytes) {
    auto* byte = reinterpret_cast<volatile char*>(data_ + offset);
    char seen = 0;
    while (!__atomic_compare_exchange_n(byte, &seen, seen, /*weak=*/true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
      continue;
  }
  fd_.Close();
  return absl::OkStatus();
}

}  // namespace muster
