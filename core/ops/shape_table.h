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

// The most that the uneven shapes of all ranks may take in the envelope. Each
// rank has an equal share.
inline constexpr int64_t kMaxShapeTableBytes = int64_t{8} << 20;

// The error for what another worker should not have sent. Its ranks are at
// fault.
absl::Status Malformed(const Layout& layout, int worker,
                       absl::string_view what);

// The dtypes and shapes of every rank's tensors in one collective. Every worker
// has the same, so what follows from it needs no further agreement.
class ShapeTable {
 public:
  // The step of a slice that takes all that is left.
  static constexpr int64_t kRest = std::numeric_limits<int64_t>::max();

  // `calls` are those of the local ranks, and must outlive the roster.
  ShapeTable(const Layout& layout, absl::Span<const Call* const> calls);

  // Appends the uneven shapes of a call. Equal neighbours are written once, so
  // an even call takes a few bytes in a group of any size.
  static void Encode(const Call& call, std::string& out);
  // Takes in what Encode() made of another worker's calls. Trusts nothing.
  absl::Status Decode(int worker, absl::string_view bytes);

  // Of a remote rank, only `dtype`, `shape` and `count` mean anything.
  absl::Span<const Operand> tensors(int rank, size_t parameter) const {
    return lists_.empty() ? call_.tensors(parameter) : lists_[rank][parameter];
  }

  // How many elements of each tensor, from `first` on, make a slice: as many as
  // keep every rank within kSliceBytes.
  int64_t StepAt(int64_t first) const;

  // Fails unless each output of a routed operator fits its source. The error
  // carries a fault that names the pairs.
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
