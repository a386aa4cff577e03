#ifndef MUSTER_CLIENT_CPP_COMMON_FORK_GUARD_H_
#define MUSTER_CLIENT_CPP_COMMON_FORK_GUARD_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/io/fd.h"

// Protects the SDK against fork(), which data loaders call. A child gets copies
// of the SDK's objects but none of their threads. It must not use those
// objects, and must not keep the parent's sockets open.
namespace muster {

// Detects whether the current process is a forked child of the process that
// created this object.
class ForkGuard {
 public:
  ForkGuard();

  bool in_child() const;
  // Fails in a child.
  absl::Status Check() const;

  // Wraps `object` in a shared_ptr that never destroys it in a child.
  template <typename T>
  static std::shared_ptr<T> Share(std::unique_ptr<T> object) {
    return {object.release(), [guard = ForkGuard()](T* doomed) {
              if (!guard.in_child()) delete doomed;
            }};
  }

 private:
  uint64_t forks_;
};

// A socket that is closed in every child as it is forked, so that the worker
// sees the parent's death at once.
class ParentOnlySocket {
 public:
  static absl::StatusOr<std::unique_ptr<ParentOnlySocket>> Open(
      absl::FunctionRef<absl::StatusOr<Fd>()> open);
  ~ParentOnlySocket();

  const Fd& fd() const { return fd_; }

 private:
  explicit ParentOnlySocket(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_COMMON_FORK_GUARD_H_
