#ifndef MUSTER_TESTS_FUZZ_TARGET_H_
#define MUSTER_TESTS_FUZZ_TARGET_H_

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace muster {

// Each *_target.cc defines these two.

// Valid inputs to start from.
std::vector<std::string> Seeds();

// Must survive any bytes. Returns whether they got past all checks.
bool Decode(absl::string_view bytes);

}  // namespace muster

#endif  // MUSTER_TESTS_FUZZ_TARGET_H_
