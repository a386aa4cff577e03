#ifndef MUSTER_CLIENT_CPP_WATCH_WORKER_LINK_H_
#define MUSTER_CLIENT_CPP_WATCH_WORKER_LINK_H_

#include <memory>
#include <string>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "client/cpp/common/fork_guard.h"
#include "core/shm/call_log.h"
#include "muster/wire/v1/channel.pb.h"

namespace muster {

// Keeps a watched process connected to its worker, from a thread of its own.
// That thread also shows that the process is not stopped, answers requests for
// the stack, and prints verdicts. Thread-safe.
class WorkerLink {
 public:
  // `log` and its memfd `memory` must outlive the link.
  WorkerLink(std::string worker, wire::v1::RankPacket::Watch hello,
             CallLog& log, const Fd& memory);
  // Tells the worker that the process has not died.
  ~WorkerLink();

  // Makes the worker read the log now. Returns false if there is no worker.
  bool Ring();

 private:
  void Run();
  absl::Status Connect();
  bool Send(const wire::v1::RankPacket& packet);
  // Waits a moment for a packet, and handles it. Fails if the connection has
  // ended.
  absl::Status Receive();
  // Whether one of the latest calls is pending or has failed.
  bool IsHeldUp() const;

  const std::string worker_;
  const wire::v1::RankPacket::Watch hello_;
  CallLog& log_;
  const Fd& memory_;
  // Only the link's thread changes this, so that thread needs no lock to read
  // it.
  absl::Mutex mutex_;
  std::unique_ptr<ParentOnlySocket> socket_;
  absl::Notification stopping_;
  std::thread thread_;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_WATCH_WORKER_LINK_H_
