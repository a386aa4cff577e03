#include "server/worker/watching/call_log_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/clock.h"
#include "core/base/status.h"

namespace muster {

std::string ObservedCall::Signature() const {
  return {signature, strnlen(signature, sizeof(signature))};
}

CallLogReader::CallLogReader(std::unique_ptr<SharedMemory> memory)
    : memory_(std::move(memory)),
      epoch_(Now() - absl::Nanoseconds(CallLogClock())) {}

absl::StatusOr<CallLogReader> CallLogReader::Open(const Fd& memory) {
  MUSTER_ASSIGN_OR_RETURN(
      auto mapped,
      SharedMemory::Open(memory, SharedMemory::Pages::kOnFirstUse));
  if (mapped->size() != sizeof(CallLog))
    return Invalid("the call log has the wrong size");
  return CallLogReader(std::move(mapped));
}

std::optional<ObservedCall> CallLogReader::Read(uint64_t id) const {
  const CallLog::Slot& slot = log().slots[id % CallLog::kSlots];
  if (id == 0 || slot.id.load(std::memory_order_acquire) != id)
    return std::nullopt;
  // The rank may complete `call` just before it sets `end`, so `end` is read
  // first.
  const int64_t end = slot.end;
  ObservedCall call = {slot.call, id, end, slot.awaited};
  std::atomic_thread_fence(std::memory_order_acquire);
  if (slot.id != id || call.op >= LoggedCall::kOperators.size() ||
      call.sequence_number < 0)
    return std::nullopt;
  constexpr int64_t kLargest = int64_t{1} << 60;
  const int64_t now = CallLogClock();
  call.sequence_number = std::min(call.sequence_number, kLargest);
  call.position = std::clamp<int64_t>(call.position, 0, kLargest);
  call.bytes = std::clamp<int64_t>(call.bytes, 0, int64_t{1} << 40);
  call.start = std::clamp<int64_t>(call.start, 1, now);
  call.end = std::clamp(call.end, -now, now);
  return call;
}

std::vector<ObservedCall> CallLogReader::TakeNew() {
  const uint64_t last = log().last_id.load(std::memory_order_acquire);
  const uint64_t taken = std::exchange(taken_, last);
  std::vector<ObservedCall> calls;
  if (last <= taken) return calls;
  // If the log has wrapped around, old pending calls lie between the new calls.
  const bool wrapped = last - taken > CallLog::kSlots;
  for (uint64_t i = 0; i < std::min(last - taken, CallLog::kSlots); ++i) {
    const uint64_t id = wrapped ? log().slots[i].id.load() : taken + 1 + i;
    if (id <= taken || id > last) continue;
    if (const std::optional<ObservedCall> call = Read(id))
      calls.push_back(*call);
  }
  if (wrapped) std::ranges::sort(calls, {}, &ObservedCall::id);
  return calls;
}

std::optional<ObservedCall> CallLogReader::FindCollective(
    uint32_t group, int64_t sequence_number) const {
  for (uint64_t back = 0; back < std::min(taken_, CallLog::kSlots); ++back) {
    const std::optional<ObservedCall> call =
        Read(log().slots[(taken_ - back) % CallLog::kSlots].id);
    if (call.has_value() && call->is_collective() && call->group == group &&
        call->sequence_number == sequence_number)
      return call;
  }
  return std::nullopt;
}

std::string CallLogReader::Text(uint32_t offset, size_t limit) const {
  uint32_t size = 0;
  if (offset == 0 || offset > CallLog::kTextBytes - sizeof(size)) return "";
  std::memcpy(&size, log().text + offset, sizeof(size));
  const size_t start = offset + sizeof(size);
  return {log().text + start,
          std::min<size_t>({size, limit, CallLog::kTextBytes - start})};
}

std::string CallLogReader::CallSiteOf(const LoggedCall& call) const {
  return call.file == 0 ? ""
                        : absl::StrCat(Text(call.file, 512), ":", call.line);
}

absl::Time CallLogReader::TimeOf(int64_t time) const {
  return epoch_ +
         absl::Nanoseconds(std::clamp<int64_t>(time, 0, CallLogClock()));
}

}  // namespace muster
