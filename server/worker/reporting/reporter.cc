#include "server/worker/reporting/reporter.h"

#include <utility>

#include "core/base/clock.h"

namespace muster {

Reporter::Reporter(Setting setting)
    : setting_(std::move(setting)),
      timer_(setting_.loop, [this] { SendRoutine(); }) {}

void Reporter::Flush() {
  if (timer_.is_set()) Send(&setting_.queue, nullptr);
}

void Reporter::Repeat() {
  setting_.log.Rewind();
  if (!finished_) timer_.FireBy(Now());
}

void Reporter::Finish(const v1::Fault& fault) {
  finished_ = true;
  Send(&setting_.queue, &fault);
}

void Reporter::SendRoutine() {
  if (!setting_.log.DefersPending()) return Send(&setting_.queue, nullptr);
  Send(nullptr, nullptr);
  if (!setting_.queue.empty()) ScheduleReport(Now());
}

void Reporter::Send(const WorkQueue* pending, const v1::Fault* fault) {
  timer_.Cancel();
  v1::AttachRequest message;
  v1::Report& report = *message.mutable_report();
  report = setting_.log.MakeReport(pending, setting_.head_is_running(), fault,
                                   Now());
  setting_.add_transfers(report);
  report.set_last(finished_);
  if (!report.works().empty() || !report.totals().empty())
    setting_.tell_coordinator(std::move(message));
}

}  // namespace muster
