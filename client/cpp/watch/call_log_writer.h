#ifndef MUSTER_CLIENT_CPP_WATCH_CALL_LOG_WRITER_H_
#define MUSTER_CLIENT_CPP_WATCH_CALL_LOG_WRITER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/protocol/watching.h"
#include "core/shm/call_log.h"
#include "core/tensor/shared_memory.h"
#include "muster/muster.h"

namespace muster {

// Writes the CallLog of this process. It makes no system call, and uses bounded
// memory. Not thread-safe.
class CallLogWriter {
 public:
  static absl::StatusOr<CallLogWriter> Create();

  CallLog& log() const { return *reinterpret_cast<CallLog*>(memory_->data()); }
  const Fd& fd() const { return memory_->fd(); }

  // Returns the group's index, or -1 if the log has no room for it.
  int AddGroup(const v1::WatchedGroup& group);
  // `group` is an index. Returns the call's id, or 0 if the log has no room for
  // it.
  uint64_t Begin(const muster_watched_call& call, uint32_t group,
                 bool on_main_thread);
  void NoteWait(uint64_t id);
  void End(uint64_t id, bool failed, int source_rank);
  void Withdraw(uint64_t id);
  // Only the first exit counts.
  void NoteExit(v1::WatchedStatus::Exit::Kind kind, absl::string_view error);

 private:
  struct Transfers {
    int64_t count = 0;
    // By TransferKey().
    absl::flat_hash_map<int64_t, int64_t> started;
  };

  explicit CallLogWriter(std::unique_ptr<SharedMemory> memory)
      : memory_(std::move(memory)) {}

  // These two return an offset, or 0 if there is no room.
  uint32_t AddText(absl::string_view text);
  uint32_t FileOffset(const char* file);
  // Returns null unless the call is pending.
  CallLog::Slot* PendingSlot(uint64_t id) const;
  void Number(LoggedCall& call);

  std::unique_ptr<SharedMemory> memory_;
  uint64_t last_id_ = 0;
  // The offset 0 stands for no text.
  uint32_t text_bytes_ = 1;
  absl::flat_hash_map<std::string, uint32_t> files_;
  // By group.
  std::vector<Transfers> transfers_;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_WATCH_CALL_LOG_WRITER_H_
