#ifndef MUSTER_CORE_KERNELS_NETWORK_PIPELINED_LOCAL_REDUCE_H_
#define MUSTER_CORE_KERNELS_NETWORK_PIPELINED_LOCAL_REDUCE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "core/ops/operand.h"

namespace gloo {
class Context;
namespace transport {
class UnboundBuffer;
}  // namespace transport
}  // namespace gloo

namespace muster {

// What a worker does to the array of an allreduce before and after Gloo, for
// `count` elements from `first` on.
struct LocalPhases {
  using Step = std::function<void(int64_t first, int64_t count)>;

  // Combines its ranks into the array.
  Step fill;
  // Hands the result to its ranks, and leaves the array as it is.
  Step spread;
};

// Runs the local phases while Gloo's messages are on their way, each element
// once. It fills a range just before Gloo needs it, and spreads one as soon as
// it is final.
//
// Gloo's allreduces first combine what they receive elsewhere, and then receive
// results straight into the array. From there on, whatever they send or receive
// is final.
class PipelinedLocalReduce {
 public:
  PipelinedLocalReduce(const Operand& array, const LocalPhases& phases);

  // The array, for Gloo.
  std::unique_ptr<gloo::transport::UnboundBuffer> MakeBuffer(
      gloo::Context& context);
  void BeforeCombining(const std::byte* start, int64_t count);
  // Spreads what is left once Gloo has returned.
  void Finish();

 private:
  class Buffer;
  // In elements, from the first to past the last.
  using Range = std::pair<int64_t, int64_t>;

  void Fill(Range range);
  void FillAhead(int64_t count);
  void SpreadFinal();

  const Operand& array_;
  const LocalPhases& phases_;
  const int64_t block_;
  std::vector<bool> filled_;
  bool barrier_ = false;
  std::vector<Range> final_;
  std::vector<Range> unspread_;
};

}  // namespace muster

#endif  // MUSTER_CORE_KERNELS_NETWORK_PIPELINED_LOCAL_REDUCE_H_
