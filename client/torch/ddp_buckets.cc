#include "client/torch/ddp_buckets.h"

#include <dlfcn.h>
#include <unwind.h>

#include <cstring>

#include "client/torch/call_order.h"
#include "client/torch/error.h"
#include "muster/muster.h"

namespace muster::adapter {
namespace {

void FreeBuffer(void* buffer) {
  muster_buffer_free(static_cast<muster_buffer*>(buffer));
}

// Storage that is not resizable belongs to someone else, such as NumPy.
bool CanMove(const at::Tensor& tensor) {
  if (!tensor.is_cpu() || !tensor.has_storage()) return false;
  const c10::Storage& storage = tensor.storage();
  return storage.nbytes() > 0 && storage.resizable() &&
         storage.data_ptr().get_deleter() != FreeBuffer;
}

// Moving any other tensor would be unsafe, since the program may have kept its
// address. A search of 20 frames reaches the reducer from DDP's built-in
// allreduce, but not from a hook that is written in Python.
bool IsCalledByReducer() {
  static const auto reducer = reinterpret_cast<_Unwind_Ptr>(
      dlsym(RTLD_DEFAULT, "_ZN4c10d7Reducer17all_reduce_bucketERNS0_6BucketE"));
  struct Search {
    int frames_left = 20;
    bool found = false;
  } search;
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* argument) {
        auto& state = *static_cast<Search*>(argument);
        state.found = reducer != 0 && _Unwind_GetRegionStart(frame) == reducer;
        return state.found || --state.frames_left == 0 ? _URC_END_OF_STACK
                                                       : _URC_NO_REASON;
      },
      &search);
  return search.found;
}

}  // namespace

void MoveToSharedMemory(const at::Tensor& tensor) {
  if (!CanMove(tensor) || CallOrder::Global().IsInUse(tensor)) return;
  const c10::Storage& storage = tensor.storage();
  muster_buffer* buffer = nullptr;
  if (Error::Take(muster_buffer_allocate(static_cast<int64_t>(storage.nbytes()),
                                         &buffer))
          .has_value())
    return;
  void* data = muster_buffer_data(buffer);
  std::memcpy(data, storage.data(), storage.nbytes());
  storage.set_data_ptr_noswap({data, buffer, FreeBuffer, c10::kCPU});
}

void ShareIfDdpBucket(const at::Tensor& tensor) {
  // A bucket has a view for each gradient. A hook's temporary copy has none.
  if (CanMove(tensor) && tensor.dim() == 1 &&
      tensor.nbytes() == tensor.storage().nbytes() &&
      tensor.storage().use_count() > 1 && IsCalledByReducer())
    MoveToSharedMemory(tensor);
}

}  // namespace muster::adapter
