#include "server/coordinator/dashboard.h"

#include <future>

#include "absl/strings/numbers.h"
#include "core/base/json.h"
#include "core/base/status.h"
#include "server/coordinator/overview.h"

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
#include "server/coordinator/page/files.inc"
};

std::string ValueOf(const Route::Query& query, const std::string& name) {
  const auto found = query.find(name);
  return found == query.end() ? "" : found->second;
}

absl::StatusOr<std::string> GetJob(Machines& machines,
                                   const Route::Query& query) {
  std::set<int> ranks;
  for (auto [entry, end] = query.equal_range("rank");
       entry != end && ranks.size() < kMaxSingledOut; ++entry) {
    int rank = 0;
    if (!absl::SimpleAtoi(entry->second, &rank))
      return Invalid("a rank is no number");
    ranks.insert(rank);
  }
  MUSTER_ASSIGN_OR_RETURN(
      const wire::v1::JobPage page,
      TakeJobPage(machines, ValueOf(query, "job"), ValueOf(query, "group"),
                  query.contains("transfers"), ranks));
  return ToJson(page);
}

absl::StatusOr<std::string> GetWhy(Examiner& examiner,
                                   const Route::Query& query) {
  v1::WhyRequest request;
  request.set_job(ValueOf(query, "job"));
  const auto answer =
      std::make_shared<std::promise<absl::StatusOr<v1::WhyResponse>>>();
  examiner.Why(request, [answer](absl::StatusOr<v1::WhyResponse> verdict) {
    answer->set_value(std::move(verdict));
  });
  MUSTER_ASSIGN_OR_RETURN(const v1::WhyResponse verdict,
                          answer->get_future().get());
  return ToJson(verdict);
}

}  // namespace

std::vector<Route> DashboardRoutes(Machines& machines, Examiner& examiner) {
  std::vector<Route> routes = {
      {"/api/overview", kJson,
       [&](const Route::Query&) {
         return ToJson(TakeOverview(machines, examiner));
       }},
      {"/api/job", kJson,
       [&](const Route::Query& query) { return GetJob(machines, query); }},
      {"/api/why", kJson,
       [&](const Route::Query& query) { return GetWhy(examiner, query); }}};
  for (const File& file : kFiles)
    routes.push_back({file.path, file.content_type,
                      [&file](const Route::Query&) { return file.text; }});
  return routes;
}

}  // namespace muster
