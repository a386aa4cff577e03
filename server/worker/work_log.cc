#include "server/worker/work_log.h"

#include <algorithm>
#include <utility>

#include "core/base/clock.h"
#include "core/base/proto_time.h"
#include "core/base/text.h"
#include "core/message/call_message.h"

namespace muster {
namespace {

constexpr size_t kBurst = 4096;
constexpr size_t kPerReport = 256;
}  // namespace

WorkLog::WorkLog(const v1::Group& group, std::string worker,
                 std::vector<int> local_ranks)
    : group_(group),
      worker_(std::move(worker)),
      local_ranks_(std::move(local_ranks)),
      allowance_(kBurst),
      last_report_(Now()) {}

void WorkLog::Note(size_t local, int64_t sequence_number, Submission&& work,
                   absl::Time end, bool succeeded) {
  Totals& totals = totals_[work.call.op];
  int64_t bytes = work.call.bytes();
  for (const Operand& output : work.added_outputs) bytes += output.bytes();
  if (succeeded) {
    ++totals.succeeded;
    totals.bytes += bytes;
    totals.duration += end - work.time;
  } else {
    ++totals.failed;
    // The first failures tell the story; the rest only stood behind them.
    if (++failures_ > kFewWorks * local_ranks_.size()) return;
  }
  if (unsent_ < allowance_) {
    ++unsent_;
  } else {
    entries_.pop_front();
  }
  entries_.push_back({local, sequence_number, std::move(work.signature),
                      std::move(work.context), bytes, work.time,
                      end - work.time,
                      succeeded ? v1::WorkRecord::STATE_SUCCEEDED
                                : v1::WorkRecord::STATE_FAILED});
}

v1::WorkRecord WorkLog::ToRecord(const Entry& entry) const {
  v1::WorkRecord record;
  record.set_group(group_.name());
  record.set_generation(group_.generation().number());
  record.set_generation_id(group_.generation().id());
  record.set_rank(local_ranks_[entry.local]);
  record.set_sequence_number(entry.sequence_number);
  record.set_operator_(entry.signature.op().name);
  record.set_signature(entry.signature.ToString());
  record.set_bytes(entry.bytes);
  record.set_state(entry.state);
  *record.mutable_submit_time() = ToProto(entry.start);
  if (entry.state >= v1::WorkRecord::STATE_SUCCEEDED)
    *record.mutable_duration() = ToProto(entry.duration);
  record.set_worker(worker_);
  record.set_transfer(entry.signature.op().form == Operator::kTransfer);
  *record.mutable_context() = ToProto(entry.context);

  return record;
}

void WorkLog::AddPending(size_t local, int64_t sequence_number,
                         const Submission& work, bool running,
                         v1::Report& report) const {
  *report.add_works() = ToRecord({local,
                                  sequence_number,
                                  work.signature,
                                  work.context,
                                  work.call.bytes(),
                                  work.time,
                                  {},
                                  running ? v1::WorkRecord::STATE_RUNNING
                                          : v1::WorkRecord::STATE_WAITING});
}

v1::Report WorkLog::MakeReport(const WorkQueue& pending, bool head_is_running,
                               const v1::Fault* fault, absl::Time now) {
  v1::Report report;
  report.set_job(group_.job());
  report.set_generation_id(group_.generation().id());
  for (size_t i = entries_.size() - unsent_; i < entries_.size(); ++i) {
    v1::WorkRecord& record = *report.add_works() = ToRecord(entries_[i]);
    if (record.state() == v1::WorkRecord::STATE_FAILED)
      *record.mutable_fault() = *fault;
  }
  for (size_t i = 0; i < std::min(pending.slots().size(), kFewWorks); ++i) {
    for (size_t local = 0; local < local_ranks_.size(); ++local) {
      const Submission* work = pending.slots()[i][local].get();
      if (work != nullptr)
        AddPending(local, pending.head() + static_cast<int64_t>(i), *work,
                   i == 0 && head_is_running, report);
    }
  }

  for (const auto& [op, totals] : totals_) {
    v1::WorkTotals& out = *report.add_totals();
    out.set_group(group_.name());
    out.set_operator_(op->name);
    out.set_succeeded(totals.succeeded);
    out.set_failed(totals.failed);
    out.set_bytes(totals.bytes);
    *out.mutable_duration() = ToProto(totals.duration);
  }

  const size_t earned =
      kPerReport *
      std::max<int64_t>(
          1, (now - std::exchange(last_report_, now)) / kReportInterval);
  allowance_ = std::min(
      kBurst,
      allowance_ - std::min(allowance_, std::exchange(unsent_, 0)) + earned);
  while (entries_.size() > kFewWorks * local_ranks_.size())
    entries_.pop_front();
  return report;
}

}  // namespace muster
