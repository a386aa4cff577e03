#include "core/message/tensor_message.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/numeric/int128.h"
#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "core/tensor/floats.h"

namespace muster {
namespace {

bool IsSigned(DType dtype) {
  return dtype == DType::kInt8 || dtype == DType::kInt16 ||
         dtype == DType::kInt32 || dtype == DType::kInt64;
}

// Stores `value`, and returns whether it is within the range of `dtype`.
bool StoreInteger(DType dtype, absl::int128 value, std::byte* element) {
  const int bits =
      dtype == DType::kBool ? 1 : static_cast<int>(8 * SizeOf(dtype));
  const absl::int128 least =
      IsSigned(dtype) ? -(absl::int128(1) << (bits - 1)) : 0;
  const uint64_t low = absl::Int128Low64(value);
  std::memcpy(element, &low, SizeOf(dtype));
  return value >= least && value - least < absl::int128(1) << bits;
}

template <typename Number>
absl::Status Store(const char* field, DType dtype, Number number,
                   std::byte* element) {
  const auto real = static_cast<double>(number);
  if (IsFloat(dtype)) {
    StoreFloat(dtype, real, element);
    if (!std::isfinite(real) || std::isfinite(LoadFloat(dtype, element)))
      return absl::OkStatus();
  } else if (std::is_floating_point_v<Number> &&
             (real != std::trunc(real) || std::abs(real) >= 0x1p53)) {
    // From 2^53 on, a double may already differ from the integer that the user
    // wrote.
    return Invalid(field, " has ", absl::StrFormat("%.17g", real), ", but ",
                   NameOf(dtype),
                   " needs whole numbers; use int64_values or uint64_values "
                   "for magnitudes of 2^53 or more");
  } else if (StoreInteger(dtype, absl::int128(number), element)) {
    return absl::OkStatus();
  }
  return Invalid(field, " has ", number, ", which is outside the range of ",
                 NameOf(dtype));
}

template <typename List>
absl::Status StoreAll(const char* field, const List& numbers,
                      const Operand& tensor) {
  const DType part = PartOf(tensor.dtype);
  for (int i = 0; i < numbers.size(); ++i)
    MUSTER_RETURN_IF_ERROR(
        Store(field, part, numbers[i], tensor.data + i * SizeOf(part)));
  return absl::OkStatus();
}

absl::Status Fill(double value, const Operand& tensor) {
  std::byte element[16] = {};
  MUSTER_RETURN_IF_ERROR(Store("fill", PartOf(tensor.dtype), value, element));
  std::copy_n(element, std::min(tensor.bytes(), SizeOf(tensor.dtype)),
              tensor.data);
  for (int64_t done = SizeOf(tensor.dtype); done < tensor.bytes(); done *= 2)
    std::memcpy(tensor.data + done, tensor.data,
                std::min(done, tensor.bytes() - done));
  return absl::OkStatus();
}

// The field that lists the elements, and how long it is.
struct Listing {
  const char* field = nullptr;
  int64_t length = 0;
};

absl::StatusOr<Listing> FindListing(const v1::Tensor& message) {
  Listing found;
  for (const Listing listing :
       {Listing{"data", std::ssize(message.data())},
        Listing{"values", message.values_size()},
        Listing{"int64_values", message.int64_values_size()},
        Listing{"uint64_values", message.uint64_values_size()}}) {
    if (listing.length == 0) continue;
    if (found.field != nullptr || message.has_fill())
      return Invalid(listing.field, " and ",
                     message.has_fill() ? "fill" : found.field,
                     " are both set");
    found = listing;
  }
  return found;
}

}  // namespace

absl::StatusOr<DType> ReadDType(v1::Dtype dtype) {
  if (dtype == v1::DTYPE_UNSPECIFIED) return Invalid("dtype is not set");
  if (dtype < 0 || dtype > kDTypeCount)
    return Invalid("dtype ", dtype, " is unknown");
  return static_cast<DType>(dtype - 1);
}

bool HasElements(const v1::Tensor& message) {
  return message.has_fill() ||
         FindListing(message).value_or(Listing{"", 1}).length > 0;
}

absl::StatusOr<Operand> ReadTensorType(const v1::Tensor& message) {
  Operand tensor;
  MUSTER_ASSIGN_OR_RETURN(tensor.dtype, ReadDType(message.dtype()));
  MUSTER_ASSIGN_OR_RETURN(const Listing listing, FindListing(message));
  MUSTER_ASSIGN_OR_RETURN(tensor.count,
                          CountElements(tensor.dtype, message.shape()));
  tensor.shape.assign(message.shape().begin(), message.shape().end());
  if (listing.length == 0) return tensor;

  const int64_t each = SizeOf(tensor.dtype) /
                       (message.data().empty() ? AlignmentOf(tensor.dtype) : 1);
  if (tensor.shape.empty() && listing.length > each) {
    tensor.count = (listing.length + each - 1) / each;
    tensor.shape = {tensor.count};
  }
  if (listing.length == tensor.count * each) return tensor;
  return Invalid(listing.field, " has ", listing.length,
                 message.data().empty() ? " numbers" : " bytes", ", but ",
                 tensor.ToString(), " needs ", tensor.count * each);
}

absl::Status ReadElements(const v1::Tensor& message, const Operand& tensor) {
  if (message.has_fill()) return Fill(message.fill(), tensor);
  std::copy_n(reinterpret_cast<const std::byte*>(message.data().data()),
              message.data().size(), tensor.data);
  MUSTER_RETURN_IF_ERROR(StoreAll("values", message.values(), tensor));
  MUSTER_RETURN_IF_ERROR(
      StoreAll("int64_values", message.int64_values(), tensor));
  return StoreAll("uint64_values", message.uint64_values(), tensor);
}

void WriteTensorType(const Tensor& tensor, v1::Tensor& message) {
  message.set_dtype(ToProto(tensor.dtype()));
  message.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
}

void WriteBytes(const Tensor& tensor, v1::Tensor& message) {
  message.mutable_data()->resize(tensor.bytes());
  tensor.Pack(0, tensor.count(),
              reinterpret_cast<std::byte*>(message.mutable_data()->data()));
}

void WriteNumbers(const Tensor& tensor, v1::Tensor& message) {
  const DType part = PartOf(tensor.dtype());
  const int64_t size = SizeOf(part);
  for (const std::byte* element = tensor.data();
       element != tensor.data() + tensor.bytes(); element += size) {
    uint64_t bits = 0;
    std::memcpy(&bits, element, size);
    const int64_t extended =
        static_cast<int64_t>(bits << (64 - 8 * size)) >> (64 - 8 * size);
    if (IsFloat(part)) {
      message.add_values(LoadFloat(part, element));
    } else if (part == DType::kInt64) {
      message.add_int64_values(extended);
    } else if (part == DType::kUInt64) {
      message.add_uint64_values(bits);
    } else if (IsSigned(part)) {
      message.add_values(static_cast<double>(extended));
    } else {
      message.add_values(static_cast<double>(
          part == DType::kBool ? std::min<uint64_t>(bits, 1) : bits));
    }
  }
}

}  // namespace muster
