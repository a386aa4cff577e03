#include "client/cpp/watch/worker_link.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "client/cpp/common/python_stacks.h"
#include "client/cpp/common/worker_address.h"
#include "client/cpp/watch/tcp_state.h"
#include "core/base/clock.h"
#include "core/base/status.h"
#include "core/shm/packet_socket.h"
#include "core/work/fault.h"

namespace muster {

namespace {

constexpr absl::Duration kTick = absl::Milliseconds(100);
// How long the worker may be away before the process warns of that.
constexpr absl::Duration kQuietTime = absl::Seconds(5);
constexpr absl::Duration kRefusalPause = absl::Seconds(5);
constexpr absl::Duration kTcpInterval = absl::Milliseconds(300);
// How many of the latest calls IsHeldUp() looks at.
constexpr uint64_t kRecentCalls = 1024;

// The program's standard error may be a full pipe, which must not keep it from
// ending.
void Print(const std::string& text) {
  const std::string line = absl::StrCat("muster: ", text, "\n");
  pollfd writable = {STDERR_FILENO, POLLOUT};
  for (size_t done = 0; done < line.size() && poll(&writable, 1, 1000) > 0;
       done += PIPE_BUF)
    std::ignore = write(STDERR_FILENO, line.data() + done,
                        std::min<size_t>(PIPE_BUF, line.size() - done));
}

}  // namespace

WorkerLink::WorkerLink(std::string worker, wire::v1::RankPacket::Watch hello,
                       CallLog& log, const Fd& memory)
    : worker_(std::move(worker)),
      hello_(std::move(hello)),
      log_(log),
      memory_(memory) {
  log_.heartbeat = CallLogClock();
  // The process may exit before the thread has run.
  Connect().IgnoreError();
  // The thread must not take the program's signals.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const absl::Cleanup restore = [&] {
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  };
  thread_ = std::thread(&WorkerLink::Run, this);
}

WorkerLink::~WorkerLink() {
  stopping_.Notify();
  {
    absl::MutexLock lock(&mutex_);
    if (socket_ != nullptr) shutdown(socket_->fd().get(), SHUT_RD);
  }
  thread_.join();
  wire::v1::RankPacket packet;
  packet.mutable_leave();
  Send(packet);
}

bool WorkerLink::Send(const wire::v1::RankPacket& packet) {
  absl::MutexLock lock(&mutex_);
  return socket_ != nullptr && SendPacket(socket_->fd(), packet);
}

bool WorkerLink::Ring() { return Send({}); }

absl::Status WorkerLink::Connect() {
  MUSTER_ASSIGN_OR_RETURN(auto socket, ParentOnlySocket::Open([&] {
                            return ConnectToWorker(worker_);
                          }));
  MUSTER_RETURN_IF_ERROR(CheckSocketOwner(worker_, socket->fd()));
  wire::v1::RankPacket packet;
  *packet.mutable_watch() = hello_;
  if (!SendPacket(socket->fd(), packet, memory_))
    return absl::UnavailableError("the worker has closed its socket");
  absl::MutexLock lock(&mutex_);
  socket_ = std::move(socket);
  return absl::OkStatus();
}

absl::Status WorkerLink::Receive() {
  pollfd readable = {socket_->fd().get(), POLLIN};
  poll(&readable, 1, PollTimeout(Now() + kTick));
  wire::v1::WorkerPacket packet;
  Fd unused;
  MUSTER_RETURN_IF_ERROR(ReceivePacket(socket_->fd(), packet, unused).status());
  if (packet.has_refusal()) return FromRefusal(packet.refusal());
  if (packet.has_verdict()) Print(packet.verdict().text());
  // Other threads are stuck, so an orderly exit could wait for them for ever.
  if (packet.verdict().then_exit()) _exit(1);
  if (packet.has_stack_request()) {
    wire::v1::RankPacket answer;
    *answer.mutable_stack() = ReadPythonStacks();
    Send(answer);
  }
  return absl::OkStatus();
}

bool WorkerLink::IsHeldUp() const {
  const uint64_t last = log_.last_id;
  for (uint64_t id = last; id > 0 && id + kRecentCalls > last; --id) {
    const CallLog::Slot& slot = log_.slots[id % CallLog::kSlots];
    if (slot.id == id && slot.end <= 0) return true;
  }
  return false;
}

void WorkerLink::Run() {
  absl::Time last_connected = Now();
  absl::Time next_connect = Now();
  absl::Time next_tcp = Now();
  uint64_t last_id = 0;
  bool warned = false;
  while (!stopping_.HasBeenNotified()) {
    log_.heartbeat = CallLogClock();
    if (socket_ == nullptr && Now() < next_connect) {
      stopping_.WaitForNotificationWithTimeout(kTick);
      continue;
    }
    const absl::Status status = socket_ == nullptr ? Connect() : Receive();
    if (stopping_.HasBeenNotified()) return;
    if (status.ok()) {
      last_connected = Now();
      if (Now() < next_tcp) continue;
      next_tcp = Now() + kTcpInterval;
      if (const uint64_t id = log_.last_id;
          std::exchange(last_id, id) != id || !IsHeldUp())
        continue;
      wire::v1::RankPacket packet;
      *packet.mutable_tcp() = ReadTcpState();
      Send(packet);
      continue;
    }
    const bool is_away =
        absl::IsNotFound(status) || absl::IsUnavailable(status);
    next_connect = Now() + (is_away ? kTick : kRefusalPause);
    if ((!is_away || Now() > last_connected + kQuietTime) &&
        !std::exchange(warned, true))
      Print(absl::StrCat("rank ", hello_.rank(),
                         " runs on without being watched: ", status.message()));
    absl::MutexLock lock(&mutex_);
    socket_.reset();
  }
}

}  // namespace muster
