#ifndef MUSTER_CORE_TENSOR_SHARED_MEMORY_H_
#define MUSTER_CORE_TENSOR_SHARED_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "core/io/fd.h"

namespace muster {

// A mapped memfd that is sealed against resizing, so that no other holder can
// make an access to it fault. It does not count against /dev/shm.
class SharedMemory {
 public:
  enum class Pages { kOnFirstUse, kReserved };

  // Zeroed memory. With kReserved, a lack of memory shows here, as an error.
  static absl::StatusOr<std::unique_ptr<SharedMemory>> Create(int64_t size,
                                                              Pages pages);
  // Maps what another process created, and trusts nothing about it. With
  // kReserved, the creator must have paid for all pages.
  static absl::StatusOr<std::unique_ptr<SharedMemory>> Open(const Fd& fd,
                                                            Pages pages);

  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  // Valid only for the creator.
  const Fd& fd() const { return fd_; }

  // Makes the memory private to this process, at the same address, so that no
  // other holder can change it any more. It closes fd().
  absl::Status Remap();

 private:
  SharedMemory(std::byte* data, int64_t size) : data_(data), size_(size) {}

  std::byte* const data_;
  const int64_t size_;
  Fd fd_;
};

}  // namespace muster

#endif  // MUSTER_CORE_TENSOR_SHARED_MEMORY_H_
