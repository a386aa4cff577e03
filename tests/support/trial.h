#ifndef MUSTER_TESTS_SUPPORT_TRIAL_H_
#define MUSTER_TESTS_SUPPORT_TRIAL_H_

#include <string>
#include <vector>

#include "muster/group.h"

namespace muster {

// One call of an operator, of which `seed` decides the rest: the shapes, the
// root, the values, and on each rank the memory and whether it brings outputs.
struct Trial {
  std::string op;
  DType dtype;
  ReduceOp reduce_op;
  // About the size of one tensor.
  int64_t bytes;
  uint64_t seed;
};

// The operators that a trial can have, and whether one takes a reduce op.
std::vector<std::string> TrialOperators();
bool Reduces(const std::string& op);

// Every rank calls this. It expects the reference's result, and that nothing
// else is written.
void RunTrial(const Group& group, const Trial& trial);

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_TRIAL_H_
