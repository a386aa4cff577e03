#include "server/worker/watching/watched_calls.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/base/bytes.h"
#include "core/base/clock.h"
#include "core/base/proto_time.h"
#include "core/base/text.h"
#include "core/work/fault.h"

namespace muster {

namespace {

constexpr int kMaxShownTransfers = 8;
constexpr size_t kMaxTransferCounts = 16384;
// How long a backend may take to refuse a call.
constexpr absl::Duration kRefusalTime = absl::Milliseconds(250);
// See LoggedCall::ends_late.
constexpr absl::Duration kLateEnd = absl::Milliseconds(1200);

bool IsInLedger(const LoggedCall& call) {
  return call.op != LoggedCall::kNewGroup && call.op != LoggedCall::kStoreWait;
}

int64_t KeyOf(const LoggedCall& transfer) {
  return TransferKey(transfer.peer, transfer.tag,
                     transfer.op == LoggedCall::kSend);
}

}  // namespace

WatchedCalls::WatchedCalls(Setting setting, CallLogReader reader)
    : setting_(std::move(setting)),
      reader_(std::move(reader)),
      reported_id_(reader_.log().reported_id) {
  // The top group has a status even before the rank makes it.
  Group& world = groups_.emplace_back();
  world.record.set_name(kWatchedWorld);
  world.rank = setting_.rank;
  world.size = setting_.size;
  world.last_start = Now();
}

const std::vector<v1::WatchedGroup>& WatchedCalls::ReadGroups() {
  const uint32_t count =
      std::min(reader_.log().group_count.load(), CallLog::kMaxGroups);
  for (; groups_read_ < count; ++groups_read_) {
    const bool is_world = groups_read_ == 0;
    Group& group = is_world ? groups_[0] : groups_.emplace_back();
    const std::string bytes =
        reader_.Text(reader_.log().groups[groups_read_].definition,
                     CallLog::kTextBytes / 4 - definition_bytes_);
    definition_bytes_ += bytes.size();
    v1::WatchedGroup definition;
    const int size =
        definition.ParseFromString(bytes)
            ? CheckGroup(definition, setting_.rank, setting_.size).value_or(0)
            : 0;
    if (size == 0 || is_world != (definition.name() == kWatchedWorld)) continue;
    group.record.set_name(definition.name());
    group.rank = definition.rank();
    group.size = size;
    group.last_start = Now();
    definitions_.push_back(std::move(definition));
    if (seat_.has_report_interval()) Seat(group);
  }
  return definitions_;
}

void WatchedCalls::SetSeat(const v1::WatchedSeat& seat) {
  if (std::exchange(seat_, seat).generation_id() == seat.generation_id())
    return;
  for (Group& group : groups_) {
    if (group.size > 0) Seat(group);
  }
}

void WatchedCalls::Seat(Group& group) const {
  group.record.set_job(setting_.job);
  v1::Generation& generation = *group.record.mutable_generation();
  generation.set_number(seat_.generation());
  generation.set_id(
      WatchedGenerationId(seat_.generation_id(), group.record.name()));
  generation.mutable_top()->set_group(kWatchedWorld);
  generation.mutable_top()->set_generation_id(seat_.generation_id());
  if (!group.log.has_value())
    group.log.emplace(group.record, group.size,
                      std::vector<WorkLog::Rank>{{group.rank, setting_.rank}},
                      setting_.worker, FromProto(seat_.report_interval()),
                      setting_.keeps_ledger);
}

WatchedCalls::Group* WatchedCalls::GroupAt(uint32_t index) {
  return index < groups_.size() && groups_[index].size > 0 ? &groups_[index]
                                                           : nullptr;
}

// Reading.

void WatchedCalls::ReadCalls() {
  if (has_exited_) return;
  // These counts are right even if calls have been overwritten.
  for (size_t index = 0; index < groups_.size(); ++index)
    groups_[index].submitted = reader_.log().groups[index].submitted;
  const std::vector<ObservedCall> calls = reader_.TakeNew();
  ReadGroups();

  for (auto next = pending_.begin(); next != pending_.end();) {
    const auto entry = next++;
    ObservedCall& call = entry->second;
    Group& group = groups_[call.group];
    if (call.end == 0) {
      const std::optional<ObservedCall> current = reader_.Read(call.id);
      const int64_t awaited = current.has_value() ? current->awaited : 0;
      group.changed |= std::exchange(call.awaited, awaited) != awaited;
      // Only a call that has ended is overwritten.
      call.end = current.has_value() ? current->end : CallLogClock();
      if (call.end == 0) continue;
      if (current.has_value() && current->op != call.op) {
        OnWithdrawn(call, group);
        pending_.erase(entry);
        continue;
      }
      if (current.has_value())
        std::tie(call.peer, call.position) =
            std::tie(current->peer, current->position);
      OnEnd(call, group);
    }
    if (call.end > 0 || (!calls.empty() && calls.back().start > -call.end)) {
      group.changed = true;
      pending_.erase(entry);
    }
  }

  for (const ObservedCall& call : calls) {
    Group* group = GroupAt(call.group);
    if (group == nullptr) continue;
    OnStart(call, *group);
    if (call.end != 0 && call.id > reported_id_) OnEnd(call, *group);
    if (call.end == 0 || -call.end >= calls.back().start)
      pending_[call.id] = call;
  }
  if (!calls.empty()) reader_.log().reported_id = calls.back().id;
}

void WatchedCalls::OnStart(const ObservedCall& call, Group& group) {
  group.changed = true;
  if (call.op == LoggedCall::kStoreWait) return;
  group.last_start = reader_.TimeOf(call.start);
  if (call.is_transfer()) return CountTransfer(call, group);
  group.submitted = std::max(group.submitted, call.sequence_number + 1);
  if (call.id <= reported_id_) return;
  auto& runs = *group.unsent_digests.mutable_runs();
  if (runs.empty() ||
      runs.rbegin()->first_sequence_number() + runs.rbegin()->digests_size() !=
          call.sequence_number)
    runs.Add()->set_first_sequence_number(call.sequence_number);
  runs.rbegin()->add_digests(call.digest);
  group.last_digest_id = call.id;
}

void WatchedCalls::CountTransfer(const ObservedCall& call, Group& group) {
  const bool is_new = !group.transfers_started.contains(KeyOf(call));
  if (call.peer < 0 || (is_new && transfer_counts_ == kMaxTransferCounts))
    return;
  transfer_counts_ += is_new ? 1 : 0;
  int64_t& started = group.transfers_started[KeyOf(call)];
  started = std::max(started, call.position + 1);
}

void WatchedCalls::OnWithdrawn(const ObservedCall& call, Group& group) {
  group.changed = true;
  if (const auto started = group.transfers_started.find(KeyOf(call));
      call.is_transfer() && started != group.transfers_started.end())
    started->second = call.position;
  if (auto& runs = *group.unsent_digests.mutable_runs();
      group.last_digest_id == call.id && !runs.empty())
    runs.rbegin()->mutable_digests()->RemoveLast();
}

bool WatchedCalls::HasFailedCall() const {
  return std::ranges::any_of(
      pending_, [](const auto& entry) { return entry.second.end < 0; });
}

void WatchedCalls::OnEnd(const ObservedCall& call, Group& group) {
  group.changed = true;
  // A receive from any rank has a peer only now.
  if (call.op == LoggedCall::kRecv) CountTransfer(call, group);
  const absl::Time start = reader_.TimeOf(call.start);
  const absl::Time end = std::max(start, reader_.TimeOf(std::abs(call.end)));
  const absl::Time turn =
      call.is_collective() ? std::clamp(group.last_collective_end, start, end)
                           : start;
  if (call.is_collective() && call.end > 0)
    group.last_collective_end = std::max(group.last_collective_end, end);
  // Nothing shows when the last rank arrived, so the whole time counts as
  // waiting.
  if (IsInLedger(call))
    group.log->Note(0, call.sequence_number, WorkOf(call),
                    WorkLog::Times::Of(turn, end, end), call.end > 0);
}

void WatchedCalls::NoteExit(bool finished) {
  if (std::exchange(has_exited_, true)) return;
  has_finished_ = finished;
  for (auto& [id, call] : pending_) {
    if (call.end != 0) continue;
    call.end = -CallLogClock();
    if (!finished) OnEnd(call, groups_[call.group]);
  }
  for (Group& group : groups_) group.changed = true;
}

// Reports.

WorkLog::WatchedWork WatchedCalls::WorkOf(const ObservedCall& call) const {
  return {LoggedCall::kOperators[call.op],
          call.is_transfer(),
          call.bytes,
          absl::ToUnixNanos(reader_.TimeOf(call.start)),
          call.Signature(),
          reader_.CallSiteOf(call)};
}

std::optional<absl::Time> WatchedCalls::WaitingSince(
    const ObservedCall& call) const {
  if (call.needs_wait != 0 && call.awaited == 0) return std::nullopt;
  return reader_.TimeOf(call.needs_wait != 0 ? call.awaited : call.start);
}

// Holds back the digest of a call that the backend may still refuse.
v1::WatchedCalls WatchedCalls::TakeDigests(Group& group, absl::Time now) const {
  v1::WatchedCalls taken = std::exchange(group.unsent_digests, {});
  const auto last = pending_.find(group.last_digest_id);
  if (taken.runs().empty() || last == pending_.end() || last->second.end != 0 ||
      now > reader_.TimeOf(last->second.start) + kRefusalTime)
    return taken;
  taken.mutable_runs()->rbegin()->mutable_digests()->RemoveLast();
  v1::WatchedCalls::Run& kept = *group.unsent_digests.add_runs();
  kept.set_first_sequence_number(last->second.sequence_number);
  kept.add_digests(last->second.digest);
  group.changed = true;
  return taken;
}

void WatchedCalls::Rewind() {
  for (Group& group : groups_) {
    if (!group.log.has_value() || has_exited_) continue;
    group.log->Rewind();
    group.changed = true;
  }
}

std::vector<v1::Report> WatchedCalls::TakeReports() {
  const absl::Time now = Now();
  const v1::Fault fault = MakeFault(v1::Fault::KIND_BROKEN, {},
                                    "the backend failed, or the rank exited");
  std::map<uint32_t, std::pair<v1::Report, size_t>> reports;
  for (uint32_t index = 0; index < groups_.size(); ++index) {
    Group& group = groups_[index];
    if (!std::exchange(group.changed, false) || !group.log.has_value())
      continue;
    v1::Report& report = reports[index].first =
        group.log->MakeReport(nullptr, false, &fault, now);
    report.set_last(has_exited_);
    *report.mutable_watched() = TakeDigests(group, now);
    report.mutable_watched()->set_rank(group.rank);
    report.mutable_watched()->set_group_size(group.size);
  }
  for (const auto& [id, call] : pending_) {
    const auto found = reports.find(call.group);
    const std::optional<absl::Time> since = WaitingSince(call);
    if (found == reports.end() || call.end != 0 || !since.has_value()) continue;
    auto& [report, shown] = found->second;
    *report.mutable_longest_wait() =
        ToProto(std::max(FromProto(report.longest_wait()), now - *since));
    if (IsInLedger(call) && shown++ < WorkLog::kFewWorks)
      groups_[call.group].log->AddPending(0, call.sequence_number, WorkOf(call),
                                          report);
  }
  std::vector<v1::Report> list;
  list.reserve(reports.size());
  for (auto& [index, entry] : reports) list.push_back(std::move(entry.first));
  return list;
}

// Statuses.

v1::PendingCall WatchedCalls::DescribeCall(const ObservedCall& call,
                                           absl::Time since,
                                           absl::Time now) const {
  v1::PendingCall pending;
  pending.set_sequence_number(call.sequence_number);
  pending.set_signature(Printable(call.Signature()));
  pending.set_call_site(Printable(reader_.CallSiteOf(call)));
  pending.set_digest(std::string(BytesOf(call.digest)));
  // These two decide whether a call counts as not finishing.
  const absl::Duration doubt =
      call.ends_late != 0 ? kLateEnd : absl::ZeroDuration();
  *pending.mutable_age() = ToProto(
      std::max(now - reader_.TimeOf(call.start) - doubt, absl::ZeroDuration()));
  *pending.mutable_waited() = ToProto(std::max(
      now - since - (call.is_transfer() ? doubt : absl::ZeroDuration()),
      absl::ZeroDuration()));
  return pending;
}

// A call that `is_queued` has not started, so the rank has not arrived at it.
void WatchedCalls::AddPending(const ObservedCall& call, bool is_queued,
                              absl::Time now, v1::RankStatus& status) const {
  const Group& group = groups_[call.group];
  if (is_queued && call.is_collective())
    status.set_submitted(std::min(status.submitted(), call.sequence_number));
  if (is_queued && call.is_transfer() &&
      group.transfers_started.contains(KeyOf(call))) {
    int64_t& started =
        (*status.mutable_watched()->mutable_transfers_started())[KeyOf(call)];
    started = std::min(started, call.position);
  }
  if (!is_queued && call.op == LoggedCall::kRecv && call.peer < 0)
    (*status.mutable_watched()
          ->mutable_transfers_started())[TransferKey(-1, call.tag, false)] = 1;
  const std::optional<absl::Time> since = WaitingSince(call);
  if (is_queued || !since.has_value()) return;
  if (call.op == LoggedCall::kStoreWait) {
    *status.mutable_watched()->mutable_store_wait() =
        DescribeCall(call, *since, now);
  } else if (call.is_collective() && !status.has_collective()) {
    *status.mutable_collective() =
        DescribeCall(call, std::max(*since, group.last_collective_end), now);
  } else if (call.is_transfer() &&
             status.transfers_size() < kMaxShownTransfers) {
    v1::PendingCall& transfer = *status.add_transfers() =
        DescribeCall(call, *since, now);
    if (call.peer >= 0) transfer.set_peer(call.peer);
    transfer.set_counterpart(
        TransferKey(group.rank, call.tag, call.op != LoggedCall::kSend));
    transfer.set_position(call.position);
  }
}

std::vector<v1::GenerationStatus> WatchedCalls::Describe(
    const v1::Dispute& dispute) const {
  const absl::Time now = Now();
  std::vector<v1::GenerationStatus> statuses(groups_.size());
  for (uint32_t index = 0; index < groups_.size(); ++index) {
    const Group& group = groups_[index];
    statuses[index].set_generation_id(group.record.generation().id());
    v1::RankStatus& status = *statuses[index].add_ranks();
    status.set_rank(group.rank);
    status.set_submitted(group.submitted);
    *status.mutable_idle() = ToProto(now - group.last_start);
    status.mutable_watched()->mutable_transfers_started()->insert(
        group.transfers_started.begin(), group.transfers_started.end());
    if (group.size > 0 &&
        dispute.generation_id() == group.record.generation().id() &&
        dispute.sequence_number() < group.submitted) {
      const std::optional<ObservedCall> call =
          reader_.FindCollective(index, dispute.sequence_number());
      *status.mutable_watched()->mutable_disputed() =
          call.has_value() ? DescribeCall(*call, now, now) : v1::PendingCall();
    }
  }
  std::set<uint64_t> held_streams;
  bool blocked = reader_.log().blocked != 0;
  for (const auto& [id, call] : pending_) {
    AddPending(call, has_finished_ || held_streams.contains(call.stream), now,
               *statuses[call.group].mutable_ranks(0));
    if (call.holds_stream != 0 && call.stream != 0)
      held_streams.insert(call.stream);
    blocked = blocked || call.holds_stream == LoggedCall::kHeldByMainThread;
  }
  statuses[0].mutable_ranks(0)->mutable_watched()->set_blocked(blocked);
  return statuses;
}

}  // namespace muster
