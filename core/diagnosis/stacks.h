#ifndef MUSTER_CORE_DIAGNOSIS_STACKS_H_
#define MUSTER_CORE_DIAGNOSIS_STACKS_H_

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "muster/v1/stack.pb.h"

namespace muster {

// Groups ranks by their stacks. Workers and the coordinator both use it, so
// that a stack that thousands of ranks share is sent and kept once.
class StackMerger {
 public:
  // Once the distinct stacks take this many bytes, further ones are left out.
  explicit StackMerger(size_t max_bytes) : room_(max_bytes) {}

  void Add(int rank, const v1::ProcessStack& stack);
  // For a rank that has no stack, such as "it is stopped".
  void AddMissing(int rank, const std::string& because);
  // The stacks that the fewest ranks have come first, because those ranks are
  // the ones that stand out.
  google::protobuf::RepeatedPtrField<v1::RankStacks> Merged() const;

 private:
  size_t room_;
  // By serialized stack.
  std::map<std::string, std::vector<int>> ranks_;
};

// Returns a copy that is safe to print and to send: its texts are printable,
// and it has at most about 64 KiB.
v1::ProcessStack CleanStack(const v1::ProcessStack& untrusted);

// Returns lines that show where these ranks are. Unless `in_full`, they show
// the user's own frames, and then only the innermost frame of any library.
std::vector<std::string> DescribeStacks(const v1::RankStacks& stacks,
                                        bool in_full);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_STACKS_H_
