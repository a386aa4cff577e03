#ifndef MUSTER_CORE_BASE_RECORDS_H_
#define MUSTER_CORE_BASE_RECORDS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// Rings and sockets both carry a stream of bytes, cut into records:
//
//   uint32 length of the body | uint32 type | body
struct Record {
  uint32_t type;
  absl::string_view body;
};

// Bytes on their way into or out of such a stream. Not thread-safe.
class RecordBuffer {
 public:
  // Appends a record whose body is `head`, then `tail`.
  void Add(uint32_t type, absl::string_view head, absl::string_view tail = {});
  void AddBytes(absl::string_view bytes);

  // Removes the first record, if all of it is there. Its body is valid until
  // the next change. Fails if the body would be longer than `limit`.
  absl::StatusOr<std::optional<Record>> Next(size_t limit);

  absl::string_view bytes() const {
    return absl::string_view(bytes_).substr(start_);
  }
  bool empty() const { return start_ == bytes_.size(); }
  void Consume(size_t count) { start_ += count; }

 private:
  std::string bytes_;
  size_t start_ = 0;
};

}  // namespace muster

#endif  // MUSTER_CORE_BASE_RECORDS_H_
