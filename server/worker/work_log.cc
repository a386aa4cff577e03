#include "server/worker/work_log.h"

#include <algorithm>
#include <utility>

#include "core/base/clock.h"
#include "core/base/proto_time.h"
#include "core/base/text.h"

namespace muster {
namespace {

constexpr size_t kBurst = 4096;
constexpr size_t kPerReport = 256;
// How many collectives are kept after their report, and how many pending or
// failed ones a report shows.
constexpr size_t kFewCollectives = 16;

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
  const int64_t bytes = work.call.bytes();
  if (succeeded) {
    ++totals.succeeded;
    totals.bytes += bytes;
    totals.duration += end - work.time;
  } else {
    ++totals.failed;
    // The first failures tell the story; the rest only stood behind them.
    if (++failures_ > kFewCollectives * local_ranks_.size()) return;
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
  v1::CallContext& context = *record.mutable_context();
  context.set_call_site(entry.context.call_site());
  context.set_trace_id(entry.context.trace_id);
  for (const auto& [key, value] : entry.context.labels) {
    (*context.mutable_labels())[Printable(key)] =
        Printable(value, CallContext::kMaxBytes);
  }
  return record;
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
  for (size_t i = 0; i < std::min(pending.slots().size(), kFewCollectives);
       ++i) {
    for (size_t local = 0; local < local_ranks_.size(); ++local) {
      const Submission* work = pending.slots()[i][local].get();
      if (work == nullptr) continue;
      const auto state = i == 0 && head_is_running
                             ? v1::WorkRecord::STATE_RUNNING
                             : v1::WorkRecord::STATE_WAITING;
      *report.add_works() = ToRecord({local,
                                      pending.head() + static_cast<int64_t>(i),
                                      work->signature,
                                      work->context,
                                      work->call.bytes(),
                                      work->time,
                                      {},
                                      state});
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
  while (entries_.size() > kFewCollectives * local_ranks_.size())
    entries_.pop_front();
  return report;
}

}  // namespace muster
