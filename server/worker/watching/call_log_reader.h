#ifndef MUSTER_SERVER_WORKER_WATCHING_CALL_LOG_READER_H_
#define MUSTER_SERVER_WORKER_WATCHING_CALL_LOG_READER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "core/shm/call_log.h"
#include "core/tensor/shared_memory.h"

namespace muster {

// A private copy of a slot of a CallLog.
struct ObservedCall : LoggedCall {
  std::string Signature() const;

  uint64_t id;
  // These two are as in CallLog::Slot.
  int64_t end;
  int64_t awaited;
};

// Reads the CallLog of a watched rank, while that rank writes it. The rank is
// not trusted: whatever it writes, the results here have valid operators and
// times.
class CallLogReader {
 public:
  static absl::StatusOr<CallLogReader> Open(const Fd& memory);

  CallLog& log() const { return *reinterpret_cast<CallLog*>(memory_->data()); }

  // Returns the calls that are new since the last time, in their order. Calls
  // that the rank has already overwritten are missing.
  std::vector<ObservedCall> TakeNew();
  // Returns nothing if the call has been overwritten.
  std::optional<ObservedCall> Read(uint64_t id) const;
  std::optional<ObservedCall> FindCollective(uint32_t group,
                                             int64_t sequence_number) const;

  // Returns at most `limit` bytes of the string at that offset.
  std::string Text(uint32_t offset, size_t limit) const;
  // "file:line", or empty. It need not be printable.
  std::string CallSiteOf(const LoggedCall& call) const;
  // Converts a time of the log, which must not be in the future.
  absl::Time TimeOf(int64_t time) const;

 private:
  explicit CallLogReader(std::unique_ptr<SharedMemory> memory);

  std::unique_ptr<SharedMemory> memory_;
  // The time at which CallLogClock() was 0.
  absl::Time epoch_;
  uint64_t taken_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_WATCHING_CALL_LOG_READER_H_
