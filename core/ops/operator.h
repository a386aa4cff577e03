#ifndef MUSTER_CORE_OPS_OPERATOR_H_
#define MUSTER_CORE_OPS_OPERATOR_H_

#include <bit>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "core/ops/operand.h"
#include "muster/call_context.h"

namespace muster {

inline constexpr int kMaxGroupSize = 65536;
// Enough for an input and an output for each rank of the largest group. One
// element of each fits into a slice.
inline constexpr size_t kMaxTensorsPerCall = size_t{2} * kMaxGroupSize;
// Whole numbers up to this survive JSON.
inline constexpr int64_t kMaxScalar = int64_t{1} << 53;
// The value of a kRankOrAny or a kWireDType that names none.
inline constexpr int64_t kNone = -1;

// The positions of the tensor parameters of an operator that has two.
enum : size_t { kInputs, kOutputs };

struct Call;

// One tensor of one rank, by its position in its parameter.
struct Endpoint {
  int rank;
  int index;
};

// The description of an operation. The SDK's checks, the ring, gRPC, the
// signature, the staging of tensors, the ledger and the CLI all work from it.
struct Operator {
  enum Form {
    // Each output element depends on the input elements at its position alone,
    // so a large call can run in slices.
    kElementwise,
    // The kernel needs all of each tensor at once, and may make its outputs.
    kWhole,
    // Between two ranks, and in no order with the collectives. It has no
    // kernel.
    kTransfer,
  };

  // A list of tensors.
  struct TensorParameter {
    std::string name;
    // The most that any rank does with them.
    Access access;
    // Whether shapes may differ by rank, so that workers must exchange them.
    // Otherwise ranks must agree on the shapes of what can be read, and those
    // must decide the rest.
    bool uneven = false;
  };

  struct ScalarParameter {
    enum Type { kInt, kFloat, kRank, kRankOrAny, kReduceOp, kWireDType };

    static constexpr double kRequired =
        std::numeric_limits<double>::quiet_NaN();

    bool is_number() const { return type != kReduceOp && type != kWireDType; }

    std::string name;
    Type type;
    // What a signature shows before the value.
    std::string label;
    // For a caller that gives none, or kRequired.
    double default_value = 0;
  };

  // Where the outputs of an operator with kInputs and kOutputs come from. With
  // this, workers check that each output fits its input before anything is
  // written, and make the outputs of a caller that gives none.
  struct Routes {
    // How many outputs `rank` has.
    int (*outputs)(const Call& call, int size, int rank) = nullptr;
    // The input that has the size of an output.
    Endpoint (*source)(const Call& call, int size, Endpoint output) = nullptr;
    // The one output that an input goes to. Null if it goes to several.
    Endpoint (*target)(const Call& call, int size, Endpoint input) = nullptr;
    // Whether an output is a plain copy of its `source`. A rank that has both
    // may then copy it itself, and the local kernel finds that output empty.
    bool copies = false;
  };

  // Such as "broadcast(KernelContext team, Tensor(rw)[] tensors, Rank
  // root_rank) -> Tensor[]": the kernel's stack before and after. It returns
  // the last list.
  std::string Schema() const;
  bool uneven() const;
  bool routed() const { return routes.source != nullptr; }

  std::string name;
  // What it does, in a sentence.
  std::string summary;
  Form form = kElementwise;
  // None, one, or kInputs and kOutputs.
  std::vector<TensorParameter> tensors;
  std::vector<ScalarParameter> scalars;
  // Whether the tensors of its one list are each a collective of their own, and
  // so must not be the same memory.
  bool coalesced = false;
  // Whether all ranks end with the same tensors in its last list.
  bool same_for_all = false;
  // The rules beyond the parameters' types, for `rank` in a group of `size`.
  absl::Status (*check)(const Call& call, int rank, int size) = nullptr;
  // What `rank` does with the tensor at `index` of a parameter whose access is
  // kReadWrite. Null if it does both with all.
  Access (*narrow)(const Call& call, int rank, int index) = nullptr;
  // The rank that the data comes from, or kNone. Null if there is never one.
  int (*source_rank)(const Call& call) = nullptr;
  Routes routes;
};

// How Call::scalars holds a kFloat.
inline int64_t FloatScalar(double value) {
  return std::bit_cast<int64_t>(value);
}

// One rank's arguments to an operator.
struct Call {
  absl::Span<const Operand> tensors(size_t parameter) const;
  int64_t bytes() const;
  Access AccessOf(int rank, size_t parameter, int index) const;
  std::optional<int> source_rank() const;
  // What the data is narrowed to between workers, if it is.
  std::optional<DType> wire_dtype() const;
  bool is_transfer() const { return op->form == Operator::kTransfer; }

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
  CallOrigin origin;
};

}  // namespace muster

#endif  // MUSTER_CORE_OPS_OPERATOR_H_
