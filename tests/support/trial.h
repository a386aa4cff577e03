#ifndef MUSTER_TESTS_SUPPORT_TRIAL_H_
#define MUSTER_TESTS_SUPPORT_TRIAL_H_

#include <string>
#include <vector>

#include "muster/group.h"

namespace muster {

// One randomized call of an operator. `seed` determines the shapes, the root
// and the values. It also determines each rank's kind of memory, and whether
// the rank passes its own outputs.
struct Trial {
  std::string op;
  DType dtype;
  ReduceOp reduce_op;
  // The approximate size of one tensor.
  int64_t bytes;
  uint64_t seed;
};

// The operators that a trial can have, and whether one takes a reduce op.
std::vector<std::string> TrialOperators();
bool Reduces(const std::string& op);

// Runs the trial. Every rank must call this. It checks that the result equals
// that of the reference implementation, and that no other memory is written.
void RunTrial(const Group& group, const Trial& trial);

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_TRIAL_H_
