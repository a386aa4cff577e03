#ifndef MUSTER_CORE_OPS_SHAPE_TABLE_H_
#define MUSTER_CORE_OPS_SHAPE_TABLE_H_

#include <array>
#include <cstdint>
#include <limits>
#include <list>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/ops/layout.h"
#include "core/ops/operator.h"

namespace muster {

// The maximum bytes that the uneven shapes of all ranks may take in the
// envelope. Each rank has an equal share.
inline constexpr int64_t kMaxShapeTableBytes = int64_t{8} << 20;

// Returns the error for a malformed envelope from `worker`. It blames that
// worker's ranks.
absl::Status Malformed(const Layout& layout, int worker,
                       absl::string_view what);

// The dtypes and shapes of every rank's tensors in one collective. Every worker
// has the same table, so workers need no further agreement on anything that
// they compute from it.
class ShapeTable {
 public:
  // The value of StepAt() for the last slice, which takes all remaining
  // elements.
  static constexpr int64_t kRest = std::numeric_limits<int64_t>::max();

  // `calls` are the calls of the local ranks, and must outlive the table.
  ShapeTable(const Layout& layout, absl::Span<const Call* const> calls);

  // Appends the uneven shapes of a call to `out`. A run of equal shapes is
  // written once, so a call whose shapes are all equal takes a few bytes in a
  // group of any size.
  static void Encode(const Call& call, std::string& out);
  // Adds the shapes of another worker's ranks, as written by Encode(). `bytes`
  // may be untrusted.
  absl::Status Decode(int worker, absl::string_view bytes);

  // The tensors of `rank` in `parameter`. For a rank on another worker, only
  // `dtype`, `shape` and `count` are valid.
  absl::Span<const Operand> tensors(int rank, size_t parameter) const {
    return lists_.empty() ? call_.tensors(parameter) : lists_[rank][parameter];
  }

  // The length, in elements of each tensor, of the slice that starts at element
  // `first`. It is chosen so that no rank has more than kSliceBytes in the
  // slice.
  int64_t StepAt(int64_t first) const;

  // Fails unless each output of a routed operator fits its source. The error
  // carries a fault that lists the pairs of tensors that do not fit.
  absl::Status CheckRoutes() const;

 private:
  bool RepeatsPrevious(int rank, size_t parameter) const;

  const Layout& layout_;
  const Call& call_;
  // By rank and parameter. Empty if the operator is even.
  std::vector<std::array<absl::Span<const Operand>, 2>> lists_;
  // Neighbouring ranks whose lists are equal share one.
  std::list<std::vector<Operand>> decoded_;
  size_t decoded_tensors_ = 0;
  std::array<std::pair<absl::string_view, absl::Span<const Operand>>, 2>
      last_decoded_;
};

}  // namespace muster

#endif  // MUSTER_CORE_OPS_SHAPE_TABLE_H_
