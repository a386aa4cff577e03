#ifndef MUSTER_CLIENT_CPP_WATCH_WATCH_H_
#define MUSTER_CLIENT_CPP_WATCH_WATCH_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/types/span.h"
#include "client/cpp/watch/call_log_writer.h"
#include "client/cpp/watch/worker_link.h"

namespace muster {

// The watching of this process. Its methods are the muster_watch_* functions of
// muster.h, which documents them. Thread-safe.
class Watch {
 public:
  // A forked child gets a new object, which is not started.
  static Watch& OfThisProcess();

  absl::Status Start(int64_t rank, int64_t size, bool ends_on_failure);
  absl::Status Connect(const std::string& worker, const std::string& job,
                       const std::string& token);
  int64_t AddGroup(const std::string& name, const std::string& backend,
                   absl::Span<const int64_t> ranks);

  int64_t Begin(const muster_watched_call& call);
  void BeginWait(int64_t id, bool blocks);
  void EndWait();
  void End(int64_t id, bool failed, int source_rank);
  void Withdraw(int64_t id);
  void Exit(int status, const std::string& error, bool from_backend);

 private:
  // The ids of calls and the handles of groups say which world they are from,
  // so that those of an earlier world do nothing.
  int64_t Tag(uint64_t number) const;
  std::optional<uint64_t> Untag(int64_t tagged) const;

  // Held while the link is changed or used. It is taken before `mutex_`,
  // because stopping a link may have to wait for its thread.
  std::mutex link_mutex_;
  std::unique_ptr<WorkerLink> link_;
  // Never held for long.
  std::mutex mutex_;
  std::optional<CallLogWriter> writer_;
  wire::v1::RankPacket::Watch hello_;
  int64_t world_ = 0;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_WATCH_WATCH_H_
