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

// The local steps of an allreduce, which run before and after Gloo's part. Each
// step processes `count` elements of the array, starting at `first`.
struct LocalPhases {
  using Step = std::function<void(int64_t first, int64_t count)>;

  // Reduces the local ranks' tensors into the array.
  Step fill;
  // Copies the result to the local ranks, without changing the array.
  Step spread;
};

// Overlaps the local phases of an allreduce with Gloo's network traffic. It
// fills each range of the array just before Gloo needs it, and spreads each
// range as soon as its result is final. Each phase processes each element once.
//
// This relies on the two stages of Gloo's allreduce algorithms. In the first,
// Gloo receives into its own buffers and combines the data into the array. In
// the second, it receives results directly into the array. So from the first
// receive into the array on, every range that Gloo sends or receives is final.
class PipelinedLocalReduce {
 public:
  PipelinedLocalReduce(const Operand& array, const LocalPhases& phases);

  // Wraps the array in a buffer for Gloo, which intercepts sends and receives.
  std::unique_ptr<gloo::transport::UnboundBuffer> MakeBuffer(
      gloo::Context& context);
  void BeforeCombining(const std::byte* start, int64_t count);
  // Spreads what is left once Gloo has returned.
  void Finish();

 private:
  class Buffer;
  // A half-open range of elements.
  using Range = std::pair<int64_t, int64_t>;

  void Fill(Range range);
  void FillAhead(int64_t count);
  void SpreadFinal();

  const Operand& array_;
  const LocalPhases& phases_;
  const int64_t block_;
  std::vector<bool> filled_;
  bool receiving_results_ = false;
  std::vector<Range> final_;
  std::vector<Range> unspread_;
};

}  // namespace muster

#endif  // MUSTER_CORE_KERNELS_NETWORK_PIPELINED_LOCAL_REDUCE_H_
