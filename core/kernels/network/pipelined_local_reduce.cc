#include "core/kernels/network/pipelined_local_reduce.h"

#include <algorithm>
#include <deque>
#include <map>
#include <stdexcept>

#include "gloo/context.h"
#include "gloo/transport/unbound_buffer.h"

namespace muster {

constexpr int64_t kBlockBytes = int64_t{128} << 10;

class PipelinedLocalReduce::Buffer final
    : public gloo::transport::UnboundBuffer {
 public:
  Buffer(PipelinedLocalReduce& pipeline, std::unique_ptr<UnboundBuffer> inner)
      : UnboundBuffer(inner->ptr, inner->size),
        pipeline_(pipeline),
        inner_(std::move(inner)) {}

  void send(int peer, uint64_t slot, size_t offset, size_t bytes) override {
    const Range range = RangeOf(offset, bytes);
    pipeline_.Fill(range);
    inner_->send(peer, slot, offset, bytes);
    pipeline_.FillAhead(range.second - range.first);
    if (pipeline_.receiving_results_) pipeline_.final_.push_back(range);
  }

  void recv(int peer, uint64_t slot, size_t offset, size_t bytes) override {
    if (!std::exchange(pipeline_.receiving_results_, true))
      pipeline_.Fill({0, pipeline_.array_.count});
    awaited_[peer].push_back(RangeOf(offset, bytes));
    inner_->recv(peer, slot, offset, bytes);
  }

  bool waitRecv(int* peer, std::chrono::milliseconds timeout) override {
    pipeline_.SpreadFinal();
    int from = 0;
    inner_->waitRecv(&from, timeout);
    // What one peer sends arrives in order.
    pipeline_.final_.push_back(awaited_[from].front());
    awaited_[from].pop_front();
    if (peer != nullptr) *peer = from;
    return true;
  }

  void recv(std::vector<int> /*peers*/, uint64_t /*slot*/, size_t /*offset*/,
            size_t /*bytes*/) override {
    throw std::logic_error(
        "Gloo tried to receive from any worker, which a pipelined allreduce "
        "does not support");
  }
  bool waitSend(int* peer, std::chrono::milliseconds timeout) override {
    return inner_->waitSend(peer, timeout);
  }
  void abortWaitSend() override { inner_->abortWaitSend(); }
  void abortWaitRecv() override { inner_->abortWaitRecv(); }

 private:
  Range RangeOf(size_t offset, size_t bytes) const {
    const int64_t element = SizeOf(pipeline_.array_.dtype);
    const size_t start = std::min(offset, size);
    return {start / element, (start + std::min(bytes, size - start)) / element};
  }

  PipelinedLocalReduce& pipeline_;
  const std::unique_ptr<UnboundBuffer> inner_;
  std::map<int, std::deque<Range>> awaited_;
};

PipelinedLocalReduce::PipelinedLocalReduce(const Operand& array,
                                           const LocalPhases& phases)
    : array_(array),
      phases_(phases),
      block_(kBlockBytes / SizeOf(array.dtype)),
      filled_(RoundUp(array.count, block_) / block_),
      unspread_{{0, array.count}} {}

std::unique_ptr<gloo::transport::UnboundBuffer>
PipelinedLocalReduce::MakeBuffer(gloo::Context& context) {
  return std::make_unique<Buffer>(
      *this, context.createUnboundBuffer(array_.data, array_.bytes()));
}

void PipelinedLocalReduce::BeforeCombining(const std::byte* start,
                                           int64_t count) {
  if (receiving_results_)
    throw std::logic_error(
        "Gloo combined data after it had received final results, which a "
        "pipelined allreduce does not support");
  const int64_t first = (start - array_.data) / SizeOf(array_.dtype);
  Fill({first, first + count});
}

void PipelinedLocalReduce::Finish() {
  final_ = unspread_;
  SpreadFinal();
}

void PipelinedLocalReduce::Fill(Range range) {
  if (range.first == range.second) return;
  const auto end = filled_.begin() + RoundUp(range.second, block_) / block_;
  for (auto run = filled_.begin() + range.first / block_;
       (run = std::find(run, end, false)) != end;) {
    const auto run_end = std::find(run, end, true);
    std::fill(run, run_end, true);
    const int64_t first = (run - filled_.begin()) * block_;
    phases_.fill(first,
                 std::min((run_end - run) * block_, array_.count - first));
  }
}

void PipelinedLocalReduce::FillAhead(int64_t count) {
  const int64_t first = std::min(
      array_.count,
      (std::find(filled_.begin(), filled_.end(), false) - filled_.begin()) *
          block_);
  Fill({first, std::min(first + count, array_.count)});
}

void PipelinedLocalReduce::SpreadFinal() {
  for (const auto& [first, end] : std::exchange(final_, {})) {
    for (const Range& left : std::exchange(unspread_, {})) {
      const Range both = {std::max(left.first, first),
                          std::min(left.second, end)};
      if (both.first >= both.second) {
        unspread_.push_back(left);
        continue;
      }
      phases_.spread(both.first, both.second - both.first);
      if (left.first < both.first)
        unspread_.emplace_back(left.first, both.first);
      if (both.second < left.second)
        unspread_.emplace_back(both.second, left.second);
    }
  }
}

}  // namespace muster
