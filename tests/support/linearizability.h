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
  // The state afterwards, or none if the call cannot have returned what it did
  // from this state.
  std::function<std::optional<std::string>(const std::string&)> replay;
};

// Whether the calls have an order that explains all their results, and in which
// each comes after those that ended before it started. Each client's calls
// follow one another, and the state starts empty.
bool IsLinearizable(const std::vector<std::vector<Operation>>& clients);

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_LINEARIZABILITY_H_
