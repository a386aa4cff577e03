#include "server/worker/reporting/reporter.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "core/base/clock.h"
#include "core/dispatch/dispatcher.h"
#include "core/protocol/reports.h"
#include "gmock/gmock.h"

namespace muster {
namespace {

using testing::ElementsAre;
using States = std::vector<v1::WorkRecord::State>;

constexpr auto kSucceeded = v1::WorkRecord::STATE_SUCCEEDED;
constexpr auto kWaiting = v1::WorkRecord::STATE_WAITING;

// A rank that has ended one barrier and waits in the next.
class Scene {
 public:
  explicit Scene(size_t workers)
      : log_(group_, layout_, "worker", ReportInterval(workers), true) {
    for (int i = 0; i < 2; ++i)
      queue_.Add(0,
                 std::make_unique<Submission>(
                     Call{.op = Dispatcher::Global().Find("barrier").value()},
                     CallContext(), 0));
    const absl::Time now = Now();
    log_.Note(0, 0, std::move(queue_.Pop(now)[0]),
              WorkLog::Times::Of(now, now, now), /*succeeded=*/true);
    reporter_.ScheduleReport(now);
  }

  // Runs the loop until a report shows the waiting work.
  void Run() { loop_.Run(); }
  void Flush() { reporter_.Flush(); }
  const std::vector<States>& reports() const { return reports_; }

 private:
  bool Take(const v1::AttachRequest& message) {
    States& states = reports_.emplace_back();
    for (const v1::WorkRecord& work : message.report().works())
      states.push_back(work.state());
    if (std::ranges::count(states, kWaiting) > 0) loop_.Stop();
    return true;
  }

  const v1::Group group_;
  const Layout layout_ = {{0}, {{0}}};
  EventLoop loop_;
  WorkLog log_;
  WorkQueue queue_ = WorkQueue(1, Now());
  std::vector<States> reports_;
  Reporter reporter_ = Reporter(
      {loop_, log_, queue_, [] { return false; }, [](v1::Report&) {},
       [this](const v1::AttachRequest& message) { return Take(message); }});
};

TEST(ReporterTest, SmallClusterHearsOfAPendingWorkAtOnce) {
  Scene scene(/*workers=*/16);
  scene.Run();
  EXPECT_THAT(scene.reports(), ElementsAre(States{kSucceeded, kWaiting}));
}

TEST(ReporterTest, LargeClusterHearsOfItOnceTheRankStandsStill) {
  Scene scene(/*workers=*/32);
  scene.Run();
  EXPECT_THAT(scene.reports(),
              ElementsAre(States{kSucceeded}, States{kWaiting}));
}

TEST(ReporterTest, StatusRequestGetsEverythingOnce) {
  Scene scene(/*workers=*/32);
  scene.Flush();
  scene.Flush();
  EXPECT_THAT(scene.reports(), ElementsAre(States{kSucceeded, kWaiting}));
}

}  // namespace
}  // namespace muster
