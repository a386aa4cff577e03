#include "server/coordinator/dashboard/dashboard.h"

#include <future>

#include "absl/strings/numbers.h"
#include "core/base/json.h"
#include "core/base/status.h"
#include "server/coordinator/dashboard/overview.h"

namespace muster {
namespace {

constexpr char kJson[] = "application/json";
constexpr size_t kMaxSingledOut = 8;

struct File {
  const char* path;
  const char* content_type;
  const char* text;
};

constexpr File kFiles[] = {
#include "server/coordinator/dashboard/page/files.inc"
};

absl::StatusOr<std::string> GetJob(Machines& machines,
                                   const HttpRequest& request) {
  std::set<int> ranks;
  for (auto [entry, end] = request.query.equal_range("rank");
       entry != end && ranks.size() < kMaxSingledOut; ++entry) {
    int rank = 0;
    if (!absl::SimpleAtoi(entry->second, &rank))
      return Invalid("the query parameter rank must be an integer");
    ranks.insert(rank);
  }
  MUSTER_ASSIGN_OR_RETURN(
      const wire::v1::JobPage page,
      TakeJobPage(machines, request.ValueOf("job"), request.ValueOf("group"),
                  request.query.contains("transfers"), ranks));
  return ToJson(page);
}

absl::StatusOr<std::string> GetWhy(StallDetector& stall_detector,
                                   const std::string& job) {
  v1::WhyRequest request;
  request.set_job(job);
  const auto answer =
      std::make_shared<std::promise<absl::StatusOr<v1::WhyResponse>>>();
  stall_detector.Why(request,
                     [answer](absl::StatusOr<v1::WhyResponse> verdict) {
                       answer->set_value(std::move(verdict));
                     });
  MUSTER_ASSIGN_OR_RETURN(const v1::WhyResponse verdict,
                          answer->get_future().get());
  return ToJson(verdict);
}

}  // namespace

std::vector<Route> DashboardRoutes(const decltype(Route::get)& answer) {
  std::vector<Route> routes = {{"/api/overview", kJson, answer},
                               {"/api/job", kJson, answer},
                               {"/api/why", kJson, answer}};
  for (const File& file : kFiles)
    routes.push_back({file.path, file.content_type,
                      [&file](const HttpRequest&) { return file.text; }});
  return routes;
}

absl::StatusOr<std::string> AnswerPage(Machines& machines,
                                       StallDetector& stall_detector,
                                       const HttpRequest& request) {
  const bool overview = request.path == "/api/overview";
  const std::string job =
      overview ? request.permissions.job() : request.ValueOf("job");
  MUSTER_RETURN_IF_ERROR(
      request.permissions.Allows(RequiredAccess::kRead, job));
  absl::StatusOr<std::string> answer =
      overview ? ToJson(TakeOverview(machines, stall_detector, job))
      : request.path == "/api/job" ? GetJob(machines, request)
                                   : GetWhy(stall_detector, job);
  std::promise<absl::Status> leads;
  std::future<absl::Status> confirmed = leads.get_future();
  machines.Confirm(
      [leads = std::move(leads)](const absl::Status& status) mutable {
        leads.set_value(status);
      });
  MUSTER_RETURN_IF_ERROR(confirmed.get());
  return answer;
}

}  // namespace muster
