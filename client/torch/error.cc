#include "client/torch/error.h"

#include <c10/util/Exception.h>

#include <string_view>

#include "client/torch/python.h"

namespace muster::adapter {
namespace {

std::string TextOf(const Error& error) {
  const std::string& message = error.message;
  if (error.code != Error::kDeadlineExceeded) return "[muster] " + message;
  // Programs look for Gloo's words, such as "Timed out waiting 5ms".
  constexpr std::string_view kBeforeLimit = "arrived within";
  std::string limit;
  if (const size_t found = message.find(kBeforeLimit);
      found != std::string::npos) {
    const size_t first = found + kBeforeLimit.size();
    limit = message.substr(first, message.find_first_of(";,\n", first) - first);
  }
  return "[muster] Timed out waiting" + limit + ": " + message;
}

}  // namespace

std::optional<Error> Error::Take(muster_error* error) {
  if (error == nullptr) return std::nullopt;
  const int32_t* ranks = nullptr;
  const int64_t count = muster_error_at_fault(error, &ranks);
  Error taken = {muster_error_code(error),
                 muster_error_message(error),
                 {ranks, ranks + count}};
  muster_error_free(error);
  return taken;
}

void Error::Throw() const {
  RaiseInPython(TextOf(*this), at_fault);
  std::rethrow_exception(ToException());
}

std::exception_ptr Error::ToException() const {
  return std::make_exception_ptr(
      c10::DistBackendError(TextOf(*this), /*backtrace=*/nullptr));
}

void Check(muster_error* error) {
  if (const std::optional<Error> taken = Error::Take(error)) taken->Throw();
}

}  // namespace muster::adapter
