#include "client/cpp/watch/call_log_writer.h"

#include <algorithm>
#include <cstring>

#include "core/base/status.h"

namespace muster {

namespace {

// How many slots with pending calls one call may skip.
constexpr int kMaxSkips = 64;

static_assert(MUSTER_WATCHED_OTHER + 1 == LoggedCall::kOperators.size());

}  // namespace

absl::StatusOr<CallLogWriter> CallLogWriter::Create() {
  MUSTER_ASSIGN_OR_RETURN(
      auto memory,
      SharedMemory::Create(sizeof(CallLog), SharedMemory::Pages::kOnFirstUse));
  return CallLogWriter(std::move(memory));
}

uint32_t CallLogWriter::AddText(absl::string_view text) {
  const auto size = static_cast<uint32_t>(text.size());
  if (text.size() + sizeof(size) > CallLog::kTextBytes - text_bytes_) return 0;
  std::memcpy(log().text + text_bytes_, &size, sizeof(size));
  std::memcpy(log().text + text_bytes_ + sizeof(size), text.data(), size);
  return std::exchange(text_bytes_, text_bytes_ + sizeof(size) + size);
}

uint32_t CallLogWriter::FileOffset(const char* file) {
  if (file == nullptr) return 0;
  if (const auto known = files_.find(absl::string_view(file));
      known != files_.end())
    return known->second;
  const uint32_t offset = AddText(file);
  if (offset != 0) files_[file] = offset;
  return offset;
}

int CallLogWriter::AddGroup(const v1::WatchedGroup& group) {
  const size_t index = transfers_.size();
  const uint32_t offset =
      index < CallLog::kMaxGroups ? AddText(group.SerializeAsString()) : 0;
  if (offset == 0) return -1;
  transfers_.emplace_back();
  log().groups[index].definition = offset;
  log().group_count = index + 1;
  return static_cast<int>(index);
}

void CallLogWriter::Number(LoggedCall& call) {
  if (call.is_collective()) {
    call.sequence_number =
        log().groups[call.group].submitted.load(std::memory_order_relaxed);
  } else if (call.is_transfer()) {
    Transfers& transfers = transfers_[call.group];
    call.sequence_number = transfers.count++;
    if (call.peer >= 0)
      call.position = transfers.started[TransferKey(
          call.peer, call.tag, call.op == LoggedCall::kSend)]++;
  }
}

uint64_t CallLogWriter::Begin(const muster_watched_call& given, uint32_t group,
                              bool on_main_thread) {
  if (given.op < 0 || given.op > MUSTER_WATCHED_OTHER ||
      (given.op != MUSTER_WATCHED_STORE && group >= transfers_.size()))
    return 0;
  LoggedCall call = {
      .start = CallLogClock(),
      .bytes = given.bytes,
      .stream = static_cast<uint64_t>(given.stream),
      .tag = static_cast<int32_t>(given.tag),
      .peer = static_cast<int32_t>(given.peer),
      .digest = static_cast<uint32_t>(given.digest ^ (given.digest >> 32)),
      .group = group,
      .file = FileOffset(given.file),
      .line = static_cast<int32_t>(given.line),
      .op = static_cast<uint8_t>(given.op),
      .needs_wait = (given.flags & MUSTER_WATCHED_NEEDS_WAIT) != 0,
      .holds_stream = (given.flags & MUSTER_WATCHED_HOLDS_STREAM) == 0
                          ? LoggedCall::kNotHeld
                      : on_main_thread ? LoggedCall::kHeldByMainThread
                                       : LoggedCall::kHeld,
      .ends_late = (given.flags & MUSTER_WATCHED_ENDS_LATE) != 0};
  if (given.signature != nullptr)
    std::memcpy(call.signature, given.signature,
                strnlen(given.signature, sizeof(call.signature)));
  Number(call);

  uint64_t id = 0;
  for (int skips = 0; id == 0 && skips <= kMaxSkips; ++skips) {
    CallLog::Slot& slot = log().slots[++last_id_ % CallLog::kSlots];
    if (PendingSlot(slot.id.load(std::memory_order_relaxed)) != nullptr)
      continue;
    slot.id.store(0, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);
    slot.call = call;
    slot.end.store(0, std::memory_order_relaxed);
    slot.awaited.store(0, std::memory_order_relaxed);
    slot.id.store(id = last_id_, std::memory_order_release);
  }
  log().last_id.store(last_id_, std::memory_order_release);
  if (call.is_collective())
    log().groups[group].submitted.store(call.sequence_number + 1,
                                        std::memory_order_release);
  return id;
}

CallLog::Slot* CallLogWriter::PendingSlot(uint64_t id) const {
  CallLog::Slot& slot = log().slots[id % CallLog::kSlots];
  return id != 0 && slot.id.load(std::memory_order_relaxed) == id &&
                 slot.end.load(std::memory_order_relaxed) == 0
             ? &slot
             : nullptr;
}

void CallLogWriter::NoteWait(uint64_t id) {
  if (CallLog::Slot* slot = PendingSlot(id);
      slot != nullptr && slot->call.needs_wait != 0)
    slot->awaited.store(CallLogClock(), std::memory_order_relaxed);
}

void CallLogWriter::End(uint64_t id, bool failed, int source_rank) {
  CallLog::Slot* slot = PendingSlot(id);
  if (slot == nullptr) return;
  if (LoggedCall& call = slot->call; call.op == LoggedCall::kRecv &&
                                     source_rank >= 0 &&
                                     call.group < transfers_.size()) {
    call.peer = source_rank;
    call.position = transfers_[call.group]
                        .started[TransferKey(source_rank, call.tag, false)]++;
  }
  slot->end.store(failed ? -CallLogClock() : CallLogClock(),
                  std::memory_order_release);
}

void CallLogWriter::Withdraw(uint64_t id) {
  CallLog::Slot* slot = PendingSlot(id);
  if (slot == nullptr || slot->call.group >= transfers_.size()) return;
  LoggedCall& call = slot->call;
  // Another thread may have made a later call already.
  if (int64_t next = call.sequence_number + 1; call.is_collective())
    log().groups[call.group].submitted.compare_exchange_strong(
        next, call.sequence_number);
  if (call.is_transfer() && call.peer >= 0)
    --transfers_[call.group].started[TransferKey(call.peer, call.tag,
                                                 call.op == LoggedCall::kSend)];
  // A wait in the store that has ended leaves no trace.
  call.op = LoggedCall::kStoreWait;
  End(id, /*failed=*/false, /*source_rank=*/-1);
}

void CallLogWriter::NoteExit(v1::WatchedStatus::Exit::Kind kind,
                             absl::string_view error) {
  if (log().exit_time != 0) return;
  log().exit_kind = kind;
  error.copy(log().exit_error, sizeof(log().exit_error));
  log().exit_time = CallLogClock();
}

}  // namespace muster
