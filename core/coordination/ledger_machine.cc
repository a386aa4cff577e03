#include "core/coordination/ledger_machine.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "core/base/text.h"
#include "core/coordination/requests.h"

namespace muster {
namespace {

constexpr int64_t kMaxJobBytes = int64_t{32} << 20;
constexpr int64_t kMaxLedgerBytes = int64_t{256} << 20;
// About what a record takes in memory beyond its encoded size.
constexpr int64_t kOverhead = 768;

int64_t Cost(const v1::WorkRecord& work) {
  return kOverhead + static_cast<int64_t>(work.ByteSizeLong());
}

// Unique among the works of one rank in one generation.
int64_t NumberOf(const v1::WorkRecord& work) {
  return work.transfer() ? ~work.sequence_number() : work.sequence_number();
}

bool Matches(const v1::WorkFilter& filter, const v1::WorkRecord& work) {
  return (filter.group().empty() || filter.group() == work.group()) &&
         (!filter.has_rank() || filter.rank() == work.rank()) &&
         (filter.state() == v1::WorkRecord::STATE_UNSPECIFIED ||
          filter.state() == work.state());
}

// Adds up to `limit` matching works to a response, and returns where it
// stopped.
template <typename Iterator, typename Response>
Iterator Collect(Iterator entry, Iterator end, const v1::WorkFilter& filter,
                 int limit, Response& response) {
  for (; entry != end; ++entry) {
    if (!Matches(filter, entry->second)) continue;
    if (response.works_size() == limit) break;
    *response.add_works() = entry->second;
  }
  return entry;
}

template <typename Totals>
void AddTotals(const v1::WorkTotals& more, Totals& totals) {
  const auto [entry, is_new] =
      totals.try_emplace({more.group(), more.operator_()}, more);
  if (is_new) return;
  v1::WorkTotals& sum = entry->second;
  sum.set_succeeded(sum.succeeded() + more.succeeded());
  sum.set_failed(sum.failed() + more.failed());
  sum.set_bytes(sum.bytes() + more.bytes());
  *sum.mutable_duration() =
      ToProto(FromProto(sum.duration()) + FromProto(more.duration()));
}

}  // namespace

int64_t LedgerMachine::Job::bytes() const {
  return work_bytes + kOverhead * (std::ssize(open) + std::ssize(closed));
}

const LedgerMachine::Job& LedgerMachine::job(const std::string& name) const {
  static const Job* const empty = new Job;
  const auto found = jobs_.find(name);
  return found == jobs_.end() ? *empty : found->second;
}

void LedgerMachine::Drop(Job& job, int64_t revision) {
  const auto node = job.works.extract(revision);
  const v1::WorkRecord& work = node.mapped();
  job.revision_of.erase({work.generation_id(), work.rank(), NumberOf(work)});
  job.work_bytes -= Cost(work);
}

void LedgerMachine::Put(Job& job, const v1::WorkRecord& work) {
  WorkKey key = {work.generation_id(), work.rank(), NumberOf(work)};
  if (const auto known = job.revision_of.find(key);
      known != job.revision_of.end()) {
    if (job.works.at(known->second).state() >= work.state()) return;
    Drop(job, known->second);
  }
  v1::WorkRecord& kept = job.works[++revision_] = work;
  kept.set_revision(revision_);
  job.revision_of[std::move(key)] = revision_;
  job.work_bytes += Cost(kept);
}

void LedgerMachine::Forget(const std::string& job) {
  if (const auto node = jobs_.extract(job)) bytes_ -= node.mapped().bytes();
}

void LedgerMachine::Record(const std::string& incarnation,
                           const v1::Report& report, Step& step) {
  Job& job = jobs_[report.job()];
  bytes_ -= job.bytes();
  job.last_report = ++revision_;
  for (const v1::WorkRecord& work : report.works()) Put(job, work);
  const std::string source = report.generation_id() + incarnation;
  if (report.last()) {
    job.open.erase(source);
    for (const v1::WorkTotals& totals : report.totals())
      AddTotals(totals, job.closed);
  } else {
    job.open[source].assign(report.totals().begin(), report.totals().end());
  }
  waiting_.Wake(report.job(), step);
  while (!job.works.empty() && job.bytes() > kMaxJobBytes)
    Drop(job, job.works.begin()->first);
  bytes_ += job.bytes();

  while (bytes_ > kMaxLedgerBytes) {
    const auto oldest = std::min_element(
        jobs_.begin(), jobs_.end(), [](const auto& a, const auto& b) {
          return a.second.last_report < b.second.last_report;
        });
    bytes_ -= oldest->second.bytes();
    jobs_.erase(oldest);
  }
}

absl::StatusOr<v1::ListWorksResponse> LedgerMachine::ListWorks(
    const v1::ListWorksRequest& request, Step& /*step*/) {
  MUSTER_RETURN_IF_ERROR(CheckName("job", request.job()));
  MUSTER_ASSIGN_OR_RETURN(const int page_size, PageSizeOf(request));
  MUSTER_ASSIGN_OR_RETURN(const std::string token, PageStartOf(request));
  int64_t start = request.newest_first() ? revision_ : 0;
  if (!token.empty() && !absl::SimpleAtoi(token, &start))
    return Invalid("page_token is not from an earlier reply");

  v1::ListWorksResponse response;
  response.set_revision(revision_);
  const auto list = [&](auto first, auto end) {
    const auto next =
        Collect(first, end, request.filter(), page_size, response);
    if (next != end)
      response.set_next_page_token(PageToken(absl::StrCat(next->first)));
  };
  const auto& works = job(request.job()).works;
  if (request.newest_first()) {
    list(std::make_reverse_iterator(works.upper_bound(start)), works.rend());
  } else {
    list(works.lower_bound(start), works.end());
  }
  return response;
}

absl::StatusOr<v1::SummarizeResponse> LedgerMachine::Summarize(
    const v1::SummarizeRequest& request, Step& /*step*/) {
  MUSTER_RETURN_IF_ERROR(CheckName("job", request.job()));
  const Job& known = job(request.job());
  Totals totals = known.closed;
  for (const auto& [source, list] : known.open) {
    for (const v1::WorkTotals& more : list) AddTotals(more, totals);
  }
  v1::SummarizeResponse response;
  int64_t without_detail = 0;
  for (const auto& [key, sum] : totals) {
    *response.add_totals() = sum;
    without_detail += sum.succeeded() + sum.failed();
  }
  for (const auto& [revision, work] : known.works)
    without_detail -= work.has_duration() ? 1 : 0;
  response.set_works_without_detail(without_detail);
  return response;
}

void LedgerMachine::Watch(const std::shared_ptr<Watcher>& watcher,
                          Caller<v1::WatchWorksResponse> caller, Step& step) {
  if (absl::Status status = CheckName("job", watcher->job()); !status.ok())
    return step.Reply(std::move(caller), status);
  if (!watcher->has_after_revision()) watcher->set_after_revision(revision_);
  // A revision from the future is from before a restart.
  if (watcher->after_revision() > revision_) watcher->set_after_revision(0);
  waiting_.Add(std::move(caller), absl::InfiniteDuration(), step,
               [this, watcher](Step&) -> Attempt<v1::WatchWorksResponse> {
                 const auto& works = job(watcher->job()).works;
                 v1::WatchWorksResponse response;
                 const auto next = Collect(
                     works.upper_bound(watcher->after_revision()), works.end(),
                     watcher->filter(), kMaxPageSize, response);
                 response.set_revision(next == works.end() ? revision_
                                                           : next->first - 1);
                 watcher->set_after_revision(response.revision());
                 if (response.works().empty()) return Blocked{watcher->job()};
                 return response;
               });
}

}  // namespace muster
