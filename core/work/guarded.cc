#include "muster/internal/guarded.h"

#include "absl/strings/str_cat.h"
#include "core/base/text.h"

namespace muster {

absl::Status ExceptionError(absl::string_view who,
                            const std::exception* error) {
  return absl::InternalError(
      error == nullptr
          ? absl::StrCat(who, " threw something that is not a std::exception")
          : absl::StrCat(who, " threw: ", Printable(error->what())));
}

}  // namespace muster
