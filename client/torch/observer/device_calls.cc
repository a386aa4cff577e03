#include "client/torch/observer/device_calls.h"

#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>
#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <list>
#include <mutex>
#include <thread>
#include <unordered_set>
#include <utility>

#include "client/torch/torch_version.h"
#include "muster/muster.h"

namespace muster::adapter {

namespace {

constexpr std::chrono::milliseconds kEventPollInterval(2);
// Beyond this many unfinished events, calls count as finished when they are
// queued.
constexpr size_t kMaxEvents = 16384;

void EndCalls(const std::vector<int64_t>& ids, bool failed) {
  for (const int64_t id : ids) muster_watch_end(id, failed ? 1 : 0, -1);
}

// Returns null unless the process has already loaded the library.
template <typename Signature>
Signature* FindLoaded(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  return handle == nullptr ? nullptr
                           : reinterpret_cast<Signature*>(dlsym(handle, name));
}

// By default, querying an event in any thread would ruin the capture of a graph
// in another. This exempts the calling thread.
void RelaxCaptureMode() {
  for (const auto& [library, name] :
       {std::pair("libcuda.so.1", "cuThreadExchangeStreamCaptureMode"),
        std::pair("libamdhip64.so", "hipThreadExchangeStreamCaptureMode")}) {
    int relaxed = 2;
    if (auto* exchange = FindLoaded<int(int*)>(library, name))
      exchange(&relaxed);
  }
}

// Polls the events that follow synchronous calls, on a thread of its own.
class EventPoller {
 public:
  static EventPoller& Global() {
    static EventPoller* poller = [] {
      pthread_atfork(nullptr, nullptr, [] { poller = new EventPoller; });
      return new EventPoller;
    }();
    return *poller;
  }

  void Add(const c10::Stream& stream, std::vector<int64_t> ids) {
    std::list<Marker> marker;
    marker.push_back(
        {stream, c10::Event(stream.device_type()), std::move(ids)});
    marker.front().event.record(stream);
    const std::scoped_lock lock(mutex_);
    if (stopped_ || count_ == kMaxEvents)
      return EndCalls(marker.front().ids, false);
    if (!thread_.joinable()) thread_ = std::thread(&EventPoller::Run, this);
    added_.splice(added_.end(), marker);
    if (count_++ == 0) wake_.notify_one();
  }

  void Stop() {
    std::unique_lock lock(mutex_);
    stopped_ = true;
    wake_.notify_one();
    // A query can hang if the device has failed, and the process must still
    // exit.
    if (thread_.joinable())
      wake_.wait_for(lock, std::chrono::seconds(1),
                     [&] { return has_stopped_; });
  }

 private:
  struct Marker {
    c10::Stream stream;
    c10::Event event;
    std::vector<int64_t> ids;
  };

  // Ends and removes the markers that have been reached.
  static void Poll(std::list<Marker>& markers) {
    std::unordered_set<c10::Stream> busy;
    std::erase_if(markers, [&](const Marker& marker) {
      if (busy.contains(marker.stream)) return false;
      bool failed = false;
      try {
        // Otherwise this thread would create a context on device 0.
        c10::impl::VirtualGuardImpl(marker.stream.device_type())
            .setDevice(marker.stream.device());
        if (!marker.event.query()) return !busy.insert(marker.stream).second;
      } catch (const std::exception&) {
        failed = true;
      }
      EndCalls(marker.ids, failed);
      return true;
    });
  }

  void Run() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    RelaxCaptureMode();
    std::unique_lock lock(mutex_);
    while (true) {
      wake_.wait(lock, [&] { return count_ > 0 || stopped_; });
      if (stopped_) break;
      polled_.splice(polled_.end(), added_);
      lock.unlock();
      std::this_thread::sleep_for(kEventPollInterval);
      Poll(polled_);
      lock.lock();
      count_ = polled_.size() + added_.size();
    }
    has_stopped_ = true;
    wake_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Marker> added_;
  // Only the thread uses this list.
  std::list<Marker> polled_;
  size_t count_ = 0;
  bool stopped_ = false;
  bool has_stopped_ = false;
  std::thread thread_;
};

}  // namespace

bool IsCapturing(const c10::Stream& stream) {
#if MUSTER_TORCH_VERSION >= 213
  return stream.is_capturing();
#else
  // A c10::cuda::CUDAStream consists of one c10::Stream.
  static auto* const handle_of = FindLoaded<void*(const c10::Stream*)>(
      "libc10_cuda.so", "_ZNK3c104cuda10CUDAStream6streamEv");
  static auto* const get_status =
      FindLoaded<int(void*, int*)>("libcuda.so.1", "cuStreamIsCapturing");
  if (stream.device_type() != c10::kCUDA) return false;
  // If that cannot be found out, it is safer not to touch the stream.
  int status = 0;
  return handle_of == nullptr || get_status == nullptr ||
         get_status(handle_of(&stream), &status) != 0 || status != 0;
#endif
}

void EndAfterStream(const c10::Stream& stream, std::vector<int64_t> ids) {
  try {
    EventPoller::Global().Add(stream, ids);
  } catch (const std::exception&) {
    EndCalls(ids, /*failed=*/false);
  }
}

void EndWithResult(c10d::Work* work, std::vector<int64_t> ids) {
  c10::intrusive_ptr<c10::ivalue::Future> result;
  // A work without a result throws, which is too slow to repeat for every call.
  static std::atomic<const std::type_info*> type_without_result = nullptr;
  try {
    if (work != nullptr && &typeid(*work) != type_without_result)
      result = work->getFutureResult();
  } catch (const std::exception&) {
    type_without_result = &typeid(*work);
  }
  if (result == nullptr) return EndCalls(ids, /*failed=*/false);
  result->addCallback(
      [ids = std::move(ids)](c10::ivalue::Future& future) {
        // The value is a c10d::WorkResult, in which 0 means success.
        EndCalls(ids, future.hasError() || (future.constValue().isInt() &&
                                            future.constValue().toInt() != 0));
      },
      /*uses_future=*/false);
}

void StopWatchingDevices() { EventPoller::Global().Stop(); }

}  // namespace muster::adapter
