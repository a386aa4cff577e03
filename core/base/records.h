#ifndef MUSTER_CORE_BASE_RECORDS_H_
#define MUSTER_CORE_BASE_RECORDS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// One message in a byte stream. Rings and sockets both divide their streams
// into records of this form:
//
//   uint32 length of the body | uint32 type | body
struct Record {
  uint32_t type;
  absl::string_view body;
};

// Buffers the bytes that are to be written to a stream of records, or that have
// been read from one. Not thread-safe.
class RecordBuffer {
 public:
  // Appends a record whose body is `head`, then `tail`.
  void Add(uint32_t type, absl::string_view head, absl::string_view tail = {});
  void AddBytes(absl::string_view bytes);

  // Removes and returns the first record, if it has arrived completely. Its
  // body is valid until the buffer next changes. Fails if the body would be
  // longer than `limit`.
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
