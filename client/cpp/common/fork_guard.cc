#include "client/cpp/common/fork_guard.h"

#include <pthread.h>

#include <mutex>
#include <vector>

#include "core/base/status.h"

namespace muster {
namespace {

struct ForkState {
  std::mutex mutex;
  std::vector<Fd*> sockets;
  // Changes only in a child, while the child still has only one thread.
  uint64_t forks = 0;
};

ForkState& State() {
  static ForkState* const state = [] {
    pthread_atfork([] { State().mutex.lock(); }, [] { State().mutex.unlock(); },
                   [] {
                     ++State().forks;
                     for (Fd* socket : State().sockets) socket->Close();
                     State().sockets.clear();
                     State().mutex.unlock();
                   });
    return new ForkState;
  }();
  return *state;
}

}  // namespace

ForkGuard::ForkGuard() : forks_(State().forks) {}

bool ForkGuard::in_child() const { return forks_ != State().forks; }

absl::Status ForkGuard::Check() const {
  if (!in_child()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this process was forked, and a group, work or store of its parent "
      "cannot be used in it");
}

absl::StatusOr<std::unique_ptr<ParentOnlySocket>> ParentOnlySocket::Open(
    absl::FunctionRef<absl::StatusOr<Fd>()> open) {
  const std::lock_guard lock(State().mutex);
  MUSTER_ASSIGN_OR_RETURN(Fd fd, open());
  std::unique_ptr<ParentOnlySocket> socket(new ParentOnlySocket(std::move(fd)));
  State().sockets.push_back(&socket->fd_);
  return socket;
}

ParentOnlySocket::~ParentOnlySocket() {
  const std::lock_guard lock(State().mutex);
  std::erase(State().sockets, &fd_);
  fd_.Close();
}

}  // namespace muster
