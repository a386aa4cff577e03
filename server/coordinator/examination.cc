#include "server/coordinator/examination.h"

#include <algorithm>
#include <utility>

#include "core/base/clock.h"
#include "core/base/proto_time.h"
#include "core/base/text.h"
#include "core/diagnosis/timeouts.h"
#include "core/diagnosis/verdict.h"

namespace muster {
namespace {

// How long a worker may take to answer: for an operator, and for a timeout.
constexpr absl::Duration kAnswerTime = absl::Seconds(1);
constexpr absl::Duration kUrgentAnswerTime = absl::Milliseconds(500);
// Between rounds, and before a worker that has not answered is asked again.
constexpr absl::Duration kPause = absl::Milliseconds(125);
// How long a job is watched for waits that are about to have lasted.
constexpr absl::Duration kMaxWatch = absl::Milliseconds(1250);
constexpr size_t kMaxAskers = 64;

}  // namespace

Examination::Examination(EventLoop& loop, Machines& machines, std::string job)
    : machines_(machines),
      job_(std::move(job)),
      timer_(loop, [this] { OnTimer(); }) {}

Examination::~Examination() {
  for (const Asker& asker : askers_)
    asker.reply(absl::UnavailableError("the coordinator is stopping"));
}

void Examination::Ask(absl::Duration patience, Reply reply) {
  if (askers_.size() == kMaxAskers)
    return reply(absl::ResourceExhaustedError(absl::StrCat(
        kMaxAskers, " callers ask why of job ", Quoted(job_), " already")));
  askers_.push_back({patience, Now(), std::move(reply)});
  Begin(kAnswerTime);
}

void Examination::Explain(v1::Overdue overdue) {
  const std::string id = overdue.fault().generation_id();
  overdue_.try_emplace(id, std::move(overdue));
  Begin(kUrgentAnswerTime);
}

void Examination::Begin(absl::Duration answer_time) {
  const absl::Time now = Now();
  if (round_ != 0) {
    deadline_ = std::min(deadline_, now + answer_time);
    return timer_.FireBy(deadline_);
  }
  round_ = static_cast<int64_t>(machines_.NewId());
  round_start_ = now;
  deadline_ = now + answer_time;
  CallRoll(/*first=*/true);
}

void Examination::OnTimer() {
  if (round_ == 0) return Begin(kAnswerTime);
  if (Now() >= deadline_) return Conclude();
  CallRoll(/*first=*/false);
}

// A worker may have been between two streams, or have lost its lease since.
void Examination::CallRoll(bool first) {
  std::vector<WorkerStream> streams;
  machines_.Apply<DurableState>([&](const DurableState& state, Step&) {
    absl::flat_hash_set<std::string> serving;
    for (const GroupState* group : state.groups.OfJob(job_)) {
      if (!group->active()) continue;
      const v1::Generation& generation = group->record().generation();
      for (const v1::Member& member : generation.members()) {
        if (!member.has_peer() || member.left()) continue;
        if (const std::string& worker =
                generation.peers(member.peer()).incarnation();
            first || silent_.contains(worker))
          serving.insert(worker);
      }
    }
    silent_ = std::move(serving);
    for (const std::string& worker : silent_) {
      if (state.leases.IsConnected(worker))
        streams.push_back(*state.leases.all().at(worker).stream);
    }
  });
  // As an output of that step, it would wait for the disk.
  const auto message = std::make_shared<v1::AttachResponse>();
  message->mutable_roll_call()->set_job(job_);
  message->mutable_roll_call()->set_id(round_);
  for (const WorkerStream& stream : streams) stream.send(message);
  if (silent_.empty()) return Conclude();
  timer_.Cancel();
  timer_.FireBy(std::min(deadline_, Now() + 3 * kPause));
}

void Examination::Hear(const std::string& incarnation,
                       v1::RollCallAnswer answer) {
  if (answer.question().id() != round_ || silent_.erase(incarnation) == 0)
    return;
  for (v1::Standing& standing : *answer.mutable_generations())
    standings_.push_back(std::move(standing));
  if (silent_.empty()) Conclude();
}

Situation Examination::Survey() {
  Situation situation = {.standings = std::exchange(standings_, {}),
                         .silent = std::exchange(silent_, {})};
  machines_.Apply<DurableState>([&](const DurableState& state, Step& step) {
    situation.now = step.now;
    for (const GroupState* group : state.groups.OfJob(job_))
      situation.groups.push_back(group->View(step.now));
  });
  situation.last_work = [this](const std::string& top_group, int rank) {
    std::optional<v1::WorkRecord> last;
    machines_.Apply<LedgerMachine>([&](const LedgerMachine& ledger, Step&) {
      if (const v1::WorkRecord* work =
              ledger.records(job_).LastOf(top_group, rank))
        last.emplace(*work).clear_fault();
    });
    return last;
  };
  situation.progress = [this](const std::string& group) {
    int64_t works = 0;
    machines_.Apply<LedgerMachine>([&](const LedgerMachine& ledger, Step&) {
      works = ledger.Progress(job_, group);
    });
    return works;
  };
  return situation;
}

// Each explanation takes a time that grows with the job, which may have
// thousands of groups.
void Examination::EndOverdue(const Situation& situation) {
  for (auto& [id, overdue] : std::exchange(overdue_, {})) {
    v1::GenerationFault news = overdue.fault();
    if (Now() < situation.now + 2 * kPause)
      *news.mutable_fault() = muster::Explain(overdue, situation);
    machines_.Apply<DurableState>([&](DurableState& state, Step& step) {
      if (state.rendezvous.Writable(step).ok()) state.workers.Fail(news, step);
    });
  }
}

void Examination::Conclude() {
  timer_.Cancel();
  round_ = 0;
  const Situation situation = Survey();
  EndOverdue(situation);
  const bool cut_short =
      !situation.silent.empty() && situation.now < round_start_ + kAnswerTime;
  std::erase_if(askers_, [&](const Asker& asker) {
    if (situation.groups.empty()) {
      asker.reply(absl::NotFoundError(
          absl::StrCat("job ", Quoted(job_),
                       " has no group: no rank of it has tried to join, or it "
                       "has been removed")));
      return true;
    }
    const absl::Duration watched = situation.now - asker.since;
    Judgement judgement =
        Judge(situation, asker.patience, round_start_ - asker.since);
    if ((judgement.premature || cut_short) &&
        watched < std::min(kMaxWatch, asker.patience + 2 * kPause))
      return false;
    if (asker.patience == kPatience) memory_.Note(judgement.verdict, situation);
    asker.reply(memory_.InHindsight(std::move(judgement.verdict), situation));
    return true;
  });
  if (!askers_.empty()) timer_.FireBy(Now() + kPause);
}

}  // namespace muster
