#include "server/coordinator/dashboard/overview.h"

#include <algorithm>
#include <map>
#include <vector>

#include "core/base/clock.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "server/coordinator/state/ledger/timeline.h"

namespace muster {
namespace {

using Job = wire::v1::Overview::Job;

constexpr size_t kMaxJobs = 100;
constexpr size_t kMaxWorkers = 512;
constexpr size_t kMaxGroups = 100;

Job::State StateOf(const GroupState& group, absl::Time now) {
  if (group.active() && !group.record().generation().has_fault())
    return Job::STATE_RUNNING;
  if (group.LongestWait(now) > absl::ZeroDuration()) return Job::STATE_FORMING;
  const v1::Generation& generation = group.record().generation();
  const auto finished =
      std::count_if(generation.members().begin(), generation.members().end(),
                    std::mem_fn(&v1::Member::finished));
  const bool some_died =
      !generation.has_parent() && finished > 0 &&
      std::any_of(generation.members().begin(), generation.members().end(),
                  [](const v1::Member& member) {
                    return member.gone() && !member.finished();
                  });
  return generation.has_fault() || some_died ? Job::STATE_FAILED
                                             : Job::STATE_ENDED;
}

v1::SummarizeResponse Summarize(LedgerMachine& ledger, const std::string& job,
                                Step& step) {
  v1::SummarizeRequest request;
  request.set_job(job);
  return ledger.Summarize(request, step).value_or(v1::SummarizeResponse());
}

void AddWorkers(const RendezvousMachine& rendezvous,
                wire::v1::Overview& overview) {
  std::vector<v1::Worker> workers = rendezvous.Workers();
  overview.set_worker_count(static_cast<int>(workers.size()));
  std::stable_partition(
      workers.begin(), workers.end(),
      [](const v1::Worker& worker) { return !worker.connected(); });
  workers.resize(std::min(workers.size(), kMaxWorkers));
  for (v1::Worker& worker : workers)
    *overview.add_workers() = std::move(worker);
}

void MeasureJob(const Job& job, const v1::SummarizeResponse& summary,
                Metrics& metrics) {
  // Prometheus reserves the label "job" for the scrape target.
  const Metrics::Labels labels = {{"muster_job", job.name()}};
  metrics.Add("muster_job_ranks", "The size of the job's largest group.",
              job.ranks(), labels);
  metrics.Add("muster_job_stuck_seconds",
              "How long the job has been stuck, or 0.", job.seconds_stuck(),
              labels);
  v1::Straggler worst;
  for (const v1::Straggler& straggler : summary.stragglers()) {
    if (straggler.cost() > worst.cost() && job.state() >= Job::STATE_RUNNING)
      worst = straggler;
  }
  metrics.Add(
      "muster_job_straggler_cost_ratio",
      "The share of time that the job's ranks lose to a straggler, or 0.",
      worst.cost(), labels);
  metrics.Add("muster_job_straggler_rank",
              "The lowest rank that is a straggler, or -1.",
              worst.ranks().empty() ? -1 : worst.ranks(0), labels);
  v1::WorkTotals sum;
  for (const v1::WorkTotals& totals : summary.totals()) AddTotals(totals, sum);
  metrics.AddTotals("muster_job", sum, labels);
}

}  // namespace

wire::v1::Overview TakeOverview(Machines& machines,
                                const StallDetector& stall_detector,
                                const std::string& only_job) {
  wire::v1::Overview overview;
  // Each job, with the start time of its latest generation.
  std::vector<std::pair<Job, absl::Time>> jobs;
  machines.Apply<DurableState>([&](DurableState& state, Step& step) {
    for (const auto& [key, group] : state.groups.all()) {
      const v1::Group& record = group.record();
      if (!only_job.empty() && record.job() != only_job) continue;
      if (jobs.empty() || jobs.back().first.name() != record.job())
        jobs.emplace_back().first.set_name(record.job());
      auto& [job, start] = jobs.back();
      job.set_state(std::max(job.state(), StateOf(group, step.now)));
      job.set_ranks(std::max(job.ranks(), record.size()));
      job.set_groups(job.groups() + 1);
      start = std::max(start, FromProto(record.generation().start_time()));
    }
    if (only_job.empty()) AddWorkers(state.rendezvous, overview);
  });
  const std::map<std::string, absl::Time> stalls = stall_detector.Stalls();
  for (auto& [job, start] : jobs) {
    if (!stalls.contains(job.name())) continue;
    job.set_state(Job::STATE_STUCK);
    job.set_seconds_stuck(absl::ToDoubleSeconds(Now() - stalls.at(job.name())));
  }
  std::stable_sort(jobs.begin(), jobs.end(), [](const auto& a, const auto& b) {
    return std::pair(a.first.state(), a.second) >
           std::pair(b.first.state(), b.second);
  });
  overview.set_job_count(static_cast<int>(jobs.size()));
  jobs.resize(std::min(jobs.size(), kMaxJobs));
  for (auto& [job, start] : jobs) *overview.add_jobs() = std::move(job);
  return overview;
}

absl::StatusOr<wire::v1::JobPage> TakeJobPage(
    Machines& machines, const std::string& job, const std::string& group,
    bool transfers, const std::set<int>& singled_out) {
  MUSTER_RETURN_IF_ERROR(CheckName("job", job));
  wire::v1::JobPage page;
  v1::Group shown;
  machines.Apply<DurableState>([&](const DurableState& state, Step&) {
    std::vector<const GroupState*> groups = state.groups.OfJob(job);
    const auto weight = [](const GroupState* each) {
      return std::tuple(
          !each->record().generation().has_parent(), each->active(),
          each->record().generation().peers_size() > 0, each->record().size());
    };
    std::stable_sort(groups.begin(), groups.end(),
                     [&](auto* a, auto* b) { return weight(a) > weight(b); });
    const auto named = std::find_if(
        groups.begin(), groups.end(),
        [&](auto* each) { return each->record().name() == group; });
    if (!groups.empty())
      shown = (named == groups.end() ? groups[0] : *named)->record();
    page.set_group_count(static_cast<int>(groups.size()));
    groups.resize(std::min(groups.size(), kMaxGroups));
    for (const GroupState* each : groups)
      *page.add_groups() = each->Describe(/*with_members=*/false);
  });
  if (page.groups().empty())
    return absl::NotFoundError(
        absl::StrCat("job ", Quoted(job), " has no group"));
  machines.Apply<LedgerMachine>([&](LedgerMachine& ledger, Step& step) {
    *page.mutable_summary() = Summarize(ledger, job, step);
    *page.mutable_timeline() =
        MakeTimeline(ledger.records(job), shown, transfers, singled_out);
  });
  return page;
}

void MeasureCoordinator(Machines& machines, const StallDetector& stall_detector,
                        Metrics& metrics) {
  const wire::v1::Overview overview = TakeOverview(machines, stall_detector);

  metrics.Add("muster_jobs", "The jobs that have a group.",
              overview.job_count());
  metrics.Add("muster_stuck_jobs", "The jobs that are stuck.",
              static_cast<double>(stall_detector.Stalls().size()));
  machines.Apply<DurableState>([&](const DurableState& state, Step&) {
    const auto& leases = state.leases.all();
    const auto connected = static_cast<double>(std::count_if(
        leases.begin(), leases.end(),
        [](const auto& entry) { return entry.second.stream.has_value(); }));
    constexpr char kHelp[] = "The workers that hold a lease.";
    metrics.Add("muster_workers", kHelp, connected, {{"state", "connected"}});
    metrics.Add("muster_workers", kHelp,
                static_cast<double>(leases.size()) - connected,
                {{"state", "out_of_touch"}});
    metrics.Add("muster_lost_workers_total",
                "The workers that were lost without a clean shutdown.",
                static_cast<double>(state.leases.lost()));
  });
  machines.Apply<LedgerMachine>([&](const LedgerMachine& ledger, Step&) {
    metrics.Add("muster_ledger_bytes",
                "The approximate memory use of the ledger.",
                static_cast<double>(ledger.bytes()));
  });
  for (const Job& job : overview.jobs()) {
    machines.Apply<LedgerMachine>([&](LedgerMachine& ledger, Step& step) {
      MeasureJob(job, Summarize(ledger, job.name(), step), metrics);
    });
  }
}

}  // namespace muster
