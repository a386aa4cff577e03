#ifndef MUSTER_CLIENT_TORCH_BACKEND_H_
#define MUSTER_CLIENT_TORCH_BACKEND_H_

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "client/torch/call.h"
#include "client/torch/group.h"
#include "client/torch/torch_version.h"
#include "client/torch/work.h"

// PyTorch 2.14 renamed these methods.
#if MUSTER_TORCH_VERSION >= 214
#define MUSTER_ALL_GATHER_SINGLE all_gather_single
#define MUSTER_ALL_GATHER_SINGLE_COALESCED all_gather_single_coalesced
#define MUSTER_REDUCE_SCATTER_SINGLE reduce_scatter_single
#define MUSTER_REDUCE_SCATTER_SINGLE_COALESCED reduce_scatter_single_coalesced
#define MUSTER_ALL_TO_ALL_SINGLE all_to_all_single
#else
#define MUSTER_ALL_GATHER_SINGLE _allgather_base
#define MUSTER_ALL_GATHER_SINGLE_COALESCED allgather_into_tensor_coalesced
#define MUSTER_REDUCE_SCATTER_SINGLE _reduce_scatter_base
#define MUSTER_REDUCE_SCATTER_SINGLE_COALESCED reduce_scatter_tensor_coalesced
#define MUSTER_ALL_TO_ALL_SINGLE alltoall_base
#endif

namespace muster::adapter {

// The torch.distributed backend. It turns each of torch's collectives into a
// call of one of Muster's operators.
class Backend final : public c10d::Backend {
 public:
  using WorkPtr = c10::intrusive_ptr<c10d::Work>;

  // `replaces_gloo` is true if the program has asked for "gloo".
  Backend(std::shared_ptr<Group> group, bool replaces_gloo);

  // The next allreduce of this thread gets this name, which errors show.
  static void NameNextAllReduce(std::string name);

  Group& group() const { return *group_; }
  // Refuses all calls until reconfigure(), and reports this rank and size.
  void AwaitConfiguration(int rank, int size);

  // NOLINTNEXTLINE(readability-const-return-type): as torch declares it.
  const std::string getBackendName() const override { return "muster"; }
  uint64_t getSequenceNumberForGroup() override { return collectives_; }
  void setSequenceNumberForGroup() override {}
  // Every work is timed.
  void enableCollectivesTiming() override {}
  // Waits for the collectives that are under way.
  void waitForPendingWorks() override;
  void abort() override;
  void shutdown() override;

#if MUSTER_TORCH_VERSION >= 209
  c10::intrusive_ptr<Options> getBackendOptions() override;
  void setTimeout(std::chrono::milliseconds timeout) override;
  bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> split(
      const c10::intrusive_ptr<c10d::Store>& store,
      const std::vector<int>& ranks,
      const c10::intrusive_ptr<Options>& options) override;
#endif

  // These are in membership_changes.cc. They work after ranks have died.
#if MUSTER_TORCH_VERSION >= 210
  bool supportsShrinking() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> shrink(
      const std::vector<int64_t>& excluded, int flags,
      const c10::intrusive_ptr<Options>& options) override;
#endif
#ifdef C10D_BACKEND_HAS_RECONFIGURE
  bool supportsReconfigure() const override { return true; }
  c10d::ReconfigureHandle get_reconfigure_handle() const override;
  WorkPtr reconfigure(const c10d::ReconfigureOptions& options) override;
#endif

  WorkPtr allreduce(Tensors& tensors,
                    const c10d::AllreduceOptions& options) override;
  WorkPtr allreduce_sparse(Tensors& tensors,
                           const c10d::AllreduceOptions& options) override;
  WorkPtr allreduce_coalesced(
      Tensors& tensors,
      const c10d::AllreduceCoalescedOptions& options) override;
  WorkPtr reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  WorkPtr broadcast(Tensors& tensors,
                    const c10d::BroadcastOptions& options) override;
  WorkPtr allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                    const c10d::AllgatherOptions& options) override;
  WorkPtr allgather_coalesced(std::vector<Tensors>& outputs, Tensors& inputs,
                              const c10d::AllgatherOptions& options) override;
  WorkPtr MUSTER_ALL_GATHER_SINGLE(
      at::Tensor& output, at::Tensor& input,
      const c10d::AllgatherOptions& options) override;
  WorkPtr MUSTER_ALL_GATHER_SINGLE_COALESCED(
      Tensors& outputs, Tensors& inputs,
      const c10d::AllgatherOptions& options) override;
  WorkPtr gather(std::vector<Tensors>& outputs, Tensors& inputs,
                 const c10d::GatherOptions& options) override;
#if MUSTER_TORCH_VERSION >= 214
  WorkPtr gather_single(at::Tensor& output, at::Tensor& input,
                        const c10d::GatherOptions& options) override;
#endif
  WorkPtr scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                  const c10d::ScatterOptions& options) override;
  WorkPtr reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                         const c10d::ReduceScatterOptions& options) override;
  WorkPtr MUSTER_REDUCE_SCATTER_SINGLE(
      at::Tensor& output, at::Tensor& input,
      const c10d::ReduceScatterOptions& options) override;
  WorkPtr MUSTER_REDUCE_SCATTER_SINGLE_COALESCED(
      Tensors& outputs, Tensors& inputs,
      const c10d::ReduceScatterOptions& options) override;
  WorkPtr alltoall(Tensors& outputs, Tensors& inputs,
                   const c10d::AllToAllOptions& options) override;
  WorkPtr MUSTER_ALL_TO_ALL_SINGLE(
      at::Tensor& output, at::Tensor& input, std::vector<int64_t>& output_rows,
      std::vector<int64_t>& input_rows,
      const c10d::AllToAllOptions& options) override;
  WorkPtr barrier(const c10d::BarrierOptions& options) override;
  void monitoredBarrier(const c10d::BarrierOptions& options,
                        bool wait_all_ranks) override;
  WorkPtr send(Tensors& tensors, int destination, int tag) override;
  WorkPtr recv(Tensors& tensors, int source, int tag) override;
  WorkPtr recvAnysource(Tensors& tensors, int tag) override;

 private:
  // `title` names the work in the profiler, as Gloo does.
  c10::intrusive_ptr<Work> Start(
      Call call, c10d::OpType type, const char* title,
      std::chrono::milliseconds timeout = c10d::kUnsetTimeout);
  template <typename CallOptions>
  c10::intrusive_ptr<Work> Start(Call call, c10d::OpType type,
                                 const char* title, const CallOptions& options);

  // DDP's logger casts the backend of a "gloo" group to ProcessGroupGloo
  // without a check, and reads `options_->threads`. These pointers are where
  // that class has its first members, so that the logger finds Gloo's default.
  std::array<const int*, 16> gloo_members_;
  // torch allows no other call while reconfigure() replaces this.
  std::shared_ptr<Group> group_;
  bool is_configured_ = true;
  mutable std::string reconfigure_handle_;
  const bool replaces_gloo_;
  std::atomic<uint64_t> collectives_ = 0;
};

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_BACKEND_H_
