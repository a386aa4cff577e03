#ifndef MUSTER_TESTS_SUPPORT_LINEARIZABILITY_H_
#define MUSTER_TESTS_SUPPORT_LINEARIZABILITY_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace muster {

// A call on one object, whose state is a string.
struct Operation {
  absl::Time start;
  absl::Time end;
  // Applies the call to a state, and returns the new state. Returns nullopt if
  // the call's recorded result is impossible in the given state.
  std::function<std::optional<std::string>(const std::string&)> replay;
};

// Whether there is an order of all calls that explains their results, and in
// which each call comes after the calls that ended before it started. The calls
// of one client must not overlap. The initial state is the empty string.
bool IsLinearizable(const std::vector<std::vector<Operation>>& clients);

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_LINEARIZABILITY_H_
