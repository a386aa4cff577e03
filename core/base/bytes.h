#ifndef MUSTER_CORE_BASE_BYTES_H_
#define MUSTER_CORE_BASE_BYTES_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>

#include "absl/strings/string_view.h"

namespace muster {

// Muster's binary formats store values exactly as a little-endian machine holds
// them in memory.
static_assert(std::endian::native == std::endian::little);

constexpr int64_t RoundUp(int64_t value, int64_t step) {
  return (value + step - 1) / step * step;
}

// The bytes of a value that has no padding.
template <typename T>
absl::string_view BytesOf(const T& value) {
  static_assert(std::has_unique_object_representations_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

// Appends values to a string, for ByteReader to read.
class ByteWriter {
 public:
  explicit ByteWriter(std::string& out) : out_(out) {}

  template <typename T>
  void Put(const T& value) {
    out_.append(BytesOf(value).data(), sizeof(T));
  }
  void PutString(absl::string_view text) {
    Put(static_cast<uint32_t>(text.size()));
    out_.append(text.data(), text.size());
  }

 private:
  std::string& out_;
};

// Reads values from untrusted bytes. After a read past the end, every read
// returns zeros and ok() is false. A decoder can therefore check ok() once at
// the end, as long as it limits how much it allocates.
class ByteReader {
 public:
  explicit ByteReader(absl::string_view bytes) : rest_(bytes) {}

  template <typename T>
  T Get() {
    T value{};
    const absl::string_view bytes = Take(sizeof(T));
    if (ok_) std::memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }
  absl::string_view GetString() { return Take(Get<uint32_t>()); }
  absl::string_view Take(size_t size) {
    ok_ = ok_ && size <= rest_.size();
    if (!ok_) return {};
    const absl::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  bool ok() const { return ok_; }
  // Whether all bytes were read, and no more.
  bool done() const { return ok_ && rest_.empty(); }
  absl::string_view rest() const { return rest_; }

 private:
  absl::string_view rest_;
  bool ok_ = true;
};

}  // namespace muster

#endif  // MUSTER_CORE_BASE_BYTES_H_
