// The operators in torch.ops.muster, through which Muster's Python package
// uses the adapter. torch releases the GIL while they run.
//
// An operator cannot return a backend. So it puts a new one into `holder`, an
// empty process group, from which Python takes it.

#include <torch/library.h>

#include <utility>

#include "client/torch/call_order.h"
#include "client/torch/ddp_buckets.h"
#include "client/torch/observer/device_calls.h"
#include "client/torch/process_group.h"

namespace muster::adapter {
namespace {

using ProcessGroupPtr = c10::intrusive_ptr<c10d::ProcessGroup>;

void Hold(const ProcessGroupPtr& holder, std::shared_ptr<Group> group,
          bool replaces_gloo) {
  holder->setBackend(
      c10::kCPU, c10d::ProcessGroup::BackendType::CUSTOM,
      c10::make_intrusive<Backend>(std::move(group), replaces_gloo));
}

// The group called "default" becomes the world.
void Join(const ProcessGroupPtr& holder, const std::string& name,
          const std::string& job, const std::string& worker,
          const std::string& token, const std::string& servers_key,
          int64_t timeout_ms, bool replaces_gloo) {
  const bool is_world = name == "default";
  if (const std::shared_ptr<Group> old = is_world ? Group::World() : nullptr)
    old->Leave();
  const std::shared_ptr<Group> group =
      Group::Join({name, holder->getRank(), holder->getSize(), job, worker,
                   token, servers_key, std::chrono::milliseconds(timeout_ms)});
  Hold(holder, group, replaces_gloo);
  if (is_world) group->BecomeWorld();
}

// For a group that gets its ranks only from reconfigure(). It joins a group of
// its own for now, which needs no other rank and finds the servers.
void JoinUnconfigured(const ProcessGroupPtr& holder, const std::string& name,
                      bool is_world, int64_t timeout_ms) {
  const std::shared_ptr<Group> group =
      Group::Join({.name = name,
                   .rank = 0,
                   .size = 1,
                   .timeout = std::chrono::milliseconds(timeout_ms)});
  const int rank = holder->getRank();
  const int size = holder->getSize();
  Hold(holder, group, /*replaces_gloo=*/false);
  MusterBackendOf(*holder)->AwaitConfiguration(rank, size);
  if (is_world) group->BecomeWorld();
}

// Returns false if Muster has no world.
bool JoinSubgroup(const ProcessGroupPtr& holder,
                  const std::vector<int64_t>& ranks, int64_t timeout_ms,
                  bool replaces_gloo) {
  const std::shared_ptr<Group> world = Group::World();
  if (world == nullptr || world->destroyed()) return false;
  Hold(holder, world->Subgroup(ranks, std::chrono::milliseconds(timeout_ms)),
       replaces_gloo);
  return true;
}

void SetTimeout(const ProcessGroupPtr& group, int64_t timeout_ms) {
  if (const Backend* backend = MusterBackendOf(*group))
    backend->group().SetTimeout(std::chrono::milliseconds(timeout_ms));
}

void PrepareBucket(const at::Tensor& bucket, std::string name) {
  MoveToSharedMemory(bucket);
  Backend::NameNextAllReduce(std::move(name));
}

// A thread that asks for the GIL while Python shuts down ends the process.
void PrepareForExit(const std::string& exit_error) {
  StopCallingPython();
  StopWatchingDevices();
  Group::LeaveAll(exit_error);
  Operation::AwaitWatchers(std::chrono::seconds(5));
}

}  // namespace

TORCH_LIBRARY(muster, library) {
  library.def("join", Join);
  library.def("join_unconfigured", JoinUnconfigured);
  library.def("join_subgroup", JoinSubgroup);
  library.def("replace_gloo",
              [](const ProcessGroupPtr& group, const ProcessGroupPtr& holder) {
                ReplaceGloo(*group, holder->getBackend(c10::kCPU));
              });
  library.def("attach",
              [](const ProcessGroupPtr& group, const ProcessGroupPtr& holder) {
                Attach(*group, holder->getBackend(c10::kCPU));
              });
  library.def("set_timeout", SetTimeout);
  library.def("prepare_bucket", PrepareBucket);
  library.def("add_callback", [] { return CallOrder::Global().AddCallback(); });
  library.def("enter_callback",
              [](int64_t id) { CallOrder::Global().EnterCallback(id); });
  library.def("leave_callback", [] { CallOrder::Global().LeaveCallback(); });
  library.def("drop_callback",
              [](int64_t id) { CallOrder::Global().DropCallback(id); });
  library.def("set_library_paths", SetLibraryPaths);
  library.def("await_collectives",
              [] { CallOrder::Global().AwaitCollectives(nullptr); });
  library.def("prepare_for_exit", PrepareForExit);
  // Python implements these.
  library.def("run_signal_handlers() -> ()");
  library.def("describe_active_exception() -> str");
  library.def("raise_error(str message, int[] at_fault) -> ()");
}

}  // namespace muster::adapter
