// torch's two ways to change the ranks of a group: shrink and reconfigure.

#include <algorithm>
#include <random>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "client/torch/backend.h"
#include "client/torch/call_order.h"
#include "client/torch/python.h"

namespace muster::adapter {

namespace {

// A short name that depends on all of `text`. It is the same on all hosts.
[[maybe_unused]] std::string NameFor(const char* kind,
                                     const std::string& text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : text)
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return c10::str(kind, " ", hash);
}

}  // namespace

void Backend::AwaitConfiguration([[maybe_unused]] int rank,
                                 [[maybe_unused]] int size) {
  is_configured_ = false;
  // In earlier versions these two are constant, and nothing calls this method.
#ifdef C10D_BACKEND_HAS_RECONFIGURE
  rank_ = rank;
  size_ = size;
#endif
}

#if MUSTER_TORCH_VERSION >= 210
c10::intrusive_ptr<c10d::Backend> Backend::shrink(
    const std::vector<int64_t>& excluded, int flags,
    const c10::intrusive_ptr<Options>& options) {
  TORCH_CHECK_VALUE(std::ranges::count(excluded, rank_) == 0, "rank ", rank_,
                    " is excluded, so it must not call shrink_group");
  const WithoutGil released;
  // torch's SHRINK_ABORT is 1.
  if ((flags & 1) == 0) waitForPendingWorks();
  const std::string name =
      NameFor("shrunk", c10::str(muster_group_name(group_->handle()), " ",
                                 muster_group_generation(group_->handle()), " ",
                                 c10::Join(",", excluded)));
  const auto timeout =
      options != nullptr
          ? options->timeout
          : std::chrono::duration_cast<std::chrono::milliseconds>(
                group_->timeout());
  const int64_t before = std::ranges::count_if(
      excluded, [&](int64_t rank) { return rank < rank_; });
  auto next = group_->Replace(name, rank_ - before,
                              size_ - std::ssize(excluded), timeout);
  CallOrder::Global().Recheck();
  return c10::make_intrusive<Backend>(std::move(next), replaces_gloo_);
}
#endif

#ifdef C10D_BACKEND_HAS_RECONFIGURE
c10d::ReconfigureHandle Backend::get_reconfigure_handle() const {
  if (std::random_device random; reconfigure_handle_.empty())
    reconfigure_handle_ = c10::str("muster:", random(), "-", random(), "-",
                                   random(), "-", random());
  return reconfigure_handle_;
}

Backend::WorkPtr Backend::reconfigure(const c10d::ReconfigureOptions& options) {
  std::vector<std::string> handles = std::visit(
      [](const auto& given) {
        return std::vector<std::string>(given.begin(), given.end());
      },
      options.handles);
  if (!std::holds_alternative<std::vector<std::string>>(options.handles))
    std::ranges::sort(handles);
  const std::string own = get_reconfigure_handle();
  TORCH_CHECK_VALUE(
      std::ranges::count(handles, own) == 1,
      "the handles must contain this rank's own handle exactly once");
  const auto rank =
      static_cast<int>(std::ranges::find(handles, own) - handles.begin());
  const auto timeout =
      std::chrono::duration_cast<std::chrono::milliseconds>(group_->timeout());
  {
    const WithoutGil released;
    group_ = group_->Replace(
        NameFor("reconfigured",
                c10::str(options.uuid, " ", c10::Join(",", handles))),
        rank, std::ssize(handles), options.timeout.value_or(timeout));
    // The timeout of the options limits only the join.
    group_->SetTimeout(timeout);
    CallOrder::Global().Recheck();
  }
  rank_ = rank;
  size_ = static_cast<int>(handles.size());
  collectives_ = 0;
  is_configured_ = true;
  const auto done =
      c10::make_intrusive<c10::ivalue::Future>(c10::NoneType::get());
  done->markCompleted(c10::IValue());
  return c10d::Work::create_from_future(done);
}
#endif

}  // namespace muster::adapter
