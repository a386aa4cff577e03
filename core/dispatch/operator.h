#ifndef MUSTER_CORE_DISPATCH_OPERATOR_H_
#define MUSTER_CORE_DISPATCH_OPERATOR_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "core/dispatch/operand.h"

namespace muster {

inline constexpr int kMaxGroupSize = 65536;
// Enough for an input, and an output from each rank of the largest group.
inline constexpr size_t kMaxTensorsPerCall = kMaxGroupSize + 1;

struct Call;

// The description of a collective. The SDK's checks, the ring, the signature,
// the staging of tensors and the ledger all work from it, and know no operator
// by name.
struct Operator {
  // A list of tensors.
  struct TensorParameter {
    std::string name;
    // The most that any rank does with them. Ranks must agree on the dtypes and
    // shapes of the parameters that can be read.
    Access access;
  };

  struct ScalarParameter {
    enum Type { kInt, kRank, kReduceOp };
    std::string name;
    Type type;
    // What a signature shows before the value. A kInt of 0 is not shown.
    std::string label;
  };

  // Such as "broadcast(Team team, Tensor(rw)[] tensors, Rank root_rank) ->
  // Tensor[]": the kernel's stack before and after. It returns the last list.
  std::string Schema() const;

  std::string name;
  std::vector<TensorParameter> tensors;
  std::vector<ScalarParameter> scalars;
  // The rules beyond the parameters' types, for a group of `size`. They must
  // imply that all tensors have one dtype and one number of elements, and each
  // output element must depend on the input elements at its position alone.
  absl::Status (*check)(const Call& call, int size) = nullptr;
  // What `rank` does with the tensor at `index` of a parameter whose access is
  // kReadWrite. Null if it does both with all.
  Access (*narrow)(const Call& call, int rank, int index) = nullptr;
  // The rank that the data comes from. Null if there is no such one.
  int (*source_rank)(const Call& call) = nullptr;
};

// One rank's arguments to an operator.
struct Call {
  absl::Span<const Operand> tensors(size_t parameter) const;
  int64_t bytes() const;
  Access AccessOf(int rank, size_t parameter, int index) const;
  std::optional<int> source_rank() const;

  // Checks the call as `rank` of `size` makes it, and sets each operand's
  // `count` and `access`. Trusts nothing but `op`.
  absl::Status Bind(int rank, int size);

  const Operator* op = nullptr;
  // The tensors of all parameters, in order, and how many each parameter has.
  OperandList operands;
  absl::InlinedVector<uint32_t, 2> list_sizes;
  absl::InlinedVector<int64_t, 4> scalars;
  // Tells apart calls that are otherwise equal. May be empty.
  std::string name;
  // Overrides the group's timeout.
  std::optional<absl::Duration> timeout;
};

// A rule for Operator::check: there is a tensor, and all have its dtype and
// shape.
absl::Status CheckAlike(absl::Span<const Operand> tensors);

// A rule for Operator::check: `root_tensor` is the position of one of
// `tensors`.
absl::Status CheckRootTensor(int64_t root_tensor,
                             absl::Span<const Operand> tensors);

}  // namespace muster

#endif  // MUSTER_CORE_DISPATCH_OPERATOR_H_
