#include "server/coordinator/examiner.h"

#include <algorithm>
#include <utility>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/proto_time.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/diagnosis/wording.h"

namespace muster {
namespace {

constexpr absl::Duration kPatience = absl::Seconds(1);
constexpr absl::Duration kPatrolInterval = absl::Milliseconds(500);
constexpr absl::Duration kFirstLook = absl::Seconds(2);
constexpr absl::Duration kLookInterval = absl::Seconds(10);

}  // namespace

Examiner::Examiner(Machines& machines, absl::Duration stall_time)
    : machines_(machines),
      stall_time_(stall_time),
      patrol_timer_(loop_, [this] { Patrol(); }),
      thread_([this] {
        patrol_timer_.FireBy(Now() + kPatrolInterval);
        loop_.Run();
      }) {}

Examiner::~Examiner() { Stop(); }

void Examiner::Stop() {
  {
    absl::MutexLock lock(&mutex_);
    if (std::exchange(stopped_, true)) return;
    // After the calls that are posted already.
    loop_.Post([this] { loop_.Stop(); });
  }
  thread_.join();
  cases_.clear();
}

Examiner::Case& Examiner::CaseOf(const std::string& job) {
  return cases_.try_emplace(job, loop_, machines_, job).first->second;
}

void Examiner::Why(const v1::WhyRequest& request, Examination::Reply reply) {
  const absl::Duration patience =
      request.has_patience() ? FromProto(request.patience()) : kPatience;
  absl::Status status = CheckName("job", request.job());
  if (patience <= absl::ZeroDuration() || patience > kMaxTimeout)
    status.Update(Invalid("patience is ", absl::FormatDuration(patience),
                          "; it must be above zero, and at most a year"));
  absl::ReleasableMutexLock lock(&mutex_);
  if (stopped_)
    status.Update(absl::UnavailableError("the coordinator is stopping"));
  if (status.ok())
    return loop_.Post(
        [this, job = request.job(), patience, reply = std::move(reply)] {
          CaseOf(job).examination.Ask(patience, reply);
        });
  lock.Release();
  reply(status);
}

void Examiner::Receive(const std::string& incarnation,
                       v1::AttachRequest& message) {
  if (message.has_overdue()) {
    loop_.Post([this, overdue = message.overdue()] {
      CaseOf(overdue.fault().job()).examination.Explain(overdue);
    });
  } else if (message.has_roll_call_answer()) {
    loop_.Post(
        [this, incarnation,
         answer = std::move(*message.mutable_roll_call_answer())]() mutable {
          if (const auto open = cases_.find(answer.question().job());
              open != cases_.end())
            open->second.examination.Hear(incarnation, std::move(answer));
        });
  }
}

std::map<std::string, absl::Time> Examiner::Stalls() const {
  absl::MutexLock lock(&mutex_);
  return stalls_;
}

std::map<std::string, absl::Time> Examiner::FindWaiting() {
  const absl::Time before = Now() - std::min(kFirstLook, stall_time_);
  std::map<std::string, absl::Time> waiting;
  const auto note = [&](const std::string& job, absl::Time since) {
    if (since >= before) return;
    absl::Time& earliest = waiting.try_emplace(job, since).first->second;
    earliest = std::min(earliest, since);
  };
  std::vector<LedgerMachine::Backlog> backlogs;
  machines_.Apply<LedgerMachine>([&](const LedgerMachine& ledger, Step&) {
    backlogs = ledger.Backlogs(before);
  });
  machines_.Apply<DurableState>([&](DurableState& state, Step& step) {
    std::erase_if(backlogs, [&](const LedgerMachine::Backlog& backlog) {
      const bool leased = state.leases.all().contains(backlog.incarnation);
      if (leased) note(backlog.job, backlog.since);
      return leased;
    });
    for (const GroupState* group : state.groups.pending())
      note(group->record().job(), step.now - group->LongestWait(step.now));
    std::erase_if(cases_, [&](const auto& entry) {
      const Examination& examination = entry.second.examination;
      return !examination.busy() && !waiting.contains(entry.first) &&
             (!examination.remembers() || !state.groups.HasJob(entry.first));
    });
  });
  for (const LedgerMachine::Backlog& lost : backlogs)
    machines_.Apply<LedgerMachine>([&](LedgerMachine& ledger, Step& step) {
      ledger.Abandon(lost.job, lost.incarnation, step);
    });
  return waiting;
}

void Examiner::Patrol() {
  const std::map<std::string, absl::Time> waiting = FindWaiting();
  for (const auto& [job, since] : waiting) Look(job, since);
  std::map<std::string, absl::Time> stalls;
  for (auto& [job, open] : cases_) {
    if (!waiting.contains(job)) {
      open.logged.reset();
    } else if (open.examination.stuck()) {
      stalls[job] = waiting.at(job);
    }
  }
  patrol_timer_.FireBy(Now() + kPatrolInterval);
  absl::MutexLock lock(&mutex_);
  stalls_ = std::move(stalls);
}

void Examiner::Look(const std::string& job, absl::Time since) {
  Case& open = CaseOf(job);
  const absl::Time now = Now();
  const absl::Time log_time = since + stall_time_;
  if (now < open.last_look + kLookInterval &&
      (now < log_time || open.last_look >= log_time))
    return;
  open.last_look = now;
  open.examination.Ask(kPatience, [&open, job, since, log_time, now](
                                      absl::StatusOr<v1::WhyResponse> verdict) {
    if (!verdict.ok() || verdict->verdict() == v1::WhyResponse::HEALTHY ||
        now < log_time)
      return;
    if (const std::string blame = FormatRanks(verdict->at_fault());
        std::exchange(open.logged, blame) != blame)
      Log(LogLevel::kError, "job ", Quoted(job), " has been stuck for ",
          absl::FormatDuration(absl::Trunc(now - since, absl::Seconds(1))),
          ". ", DescribeVerdict(*verdict));
  });
}

}  // namespace muster
