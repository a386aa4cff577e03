#ifndef MUSTER_SERVER_WORKER_REPORTING_REPORTER_H_
#define MUSTER_SERVER_WORKER_REPORTING_REPORTER_H_

#include <functional>

#include "absl/time/time.h"
#include "core/io/event_loop.h"
#include "muster/v1/workers.pb.h"
#include "server/worker/collectives/executor.h"
#include "server/worker/reporting/work_log.h"

namespace muster {

// Decides when a generation reports to the ledger, and whether the report has
// its pending works. Event loop only.
class Reporter {
 public:
  struct Setting {
    EventLoop& loop;
    WorkLog& log;
    const Executor& executor;
    std::function<void(v1::Report&)> add_transfers;
    std::function<bool(v1::AttachRequest)> tell_coordinator;
  };

  explicit Reporter(Setting setting);

  // A work has come or gone, which is reported within the log's interval.
  void NoteNews(absl::Time now) {
    if (!finished_) timer_.FireBy(now + setting_.log.report_interval());
  }
  // Reports any news now, and leaves nothing out.
  void Flush();
  // Reports the latest works again, for a ledger that is new.
  void Repeat();
  // Sends the last report. `fault` is what the failed works failed with.
  void Finish(const v1::Fault& fault);

 private:
  void SendRoutine();
  void Send(const WorkQueue* pending, const v1::Fault* fault);

  const Setting setting_;
  bool finished_ = false;
  EventLoop::Timer timer_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_REPORTING_REPORTER_H_
