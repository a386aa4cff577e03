#include "core/base/records.h"

#include "core/base/bytes.h"
#include "core/base/status.h"

namespace muster {
namespace {

struct Header {
  uint32_t length;
  uint32_t type;
};

}  // namespace

void RecordBuffer::Add(uint32_t type, absl::string_view head,
                       absl::string_view tail) {
  AddBytes(
      BytesOf(Header{static_cast<uint32_t>(head.size() + tail.size()), type}));
  bytes_.append(head.data(), head.size());
  bytes_.append(tail.data(), tail.size());
}

void RecordBuffer::AddBytes(absl::string_view bytes) {
  // The unread bytes are moved to the front only when they are less than half
  // of the buffer, which keeps the total cost linear.
  if (start_ > bytes_.size() / 2) {
    bytes_.erase(0, start_);
    start_ = 0;
  }
  bytes_.append(bytes.data(), bytes.size());
}

absl::StatusOr<std::optional<Record>> RecordBuffer::Next(size_t limit) {
  ByteReader reader(bytes());
  const auto header = reader.Get<Header>();
  if (header.length > limit)
    return Invalid("a record claims ", header.length, " bytes; the limit is ",
                   limit);
  const absl::string_view body = reader.Take(header.length);
  if (!reader.ok()) return std::optional<Record>();
  Consume(sizeof(Header) + body.size());
  return std::optional<Record>(Record{header.type, body});
}

}  // namespace muster
