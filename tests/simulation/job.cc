#include "tests/simulation/job.h"

#include <algorithm>

#include "core/protocol/peers.h"

namespace muster::simulation {
namespace {

template <typename Message>
Message& Name(Message& message) {
  message.set_job("job");
  message.set_group("train");
  return message;
}

}  // namespace

Job::Job(World& world) : world_(world) {
  for (int host = 0; host < kHosts; ++host) {
    workers_[host].incarnation = world_.NewId();
    Connect(host);
    Heartbeat(host);
  }
  for (int index = 0; index < kProcesses; ++index) {
    ranks_[index].lineage = "unborn";
    KillRank(index, world_.UpTo(300));
  }
}

// Workers.

void Job::Up(int host, const World::StepFunction& function) {
  const std::shared_ptr<Stream>& stream = workers_[host].stream;
  if (stream == nullptr) return;
  stream->up = std::max(stream->up, world_.now() + world_.Latency());
  world_.At(stream->up, host, [this, epoch = stream->epoch, function] {
    world_.Apply(epoch, function);
  });
}

void Job::Send(int host, const v1::AttachRequest& message) {
  Up(host, [stream = workers_[host].stream, message](DurableState& state,
                                                     Step& step) {
    state.workers.Receive(stream->id, message, step);
  });
}

void Job::HangUp(int host) {
  Up(host, [stream = workers_[host].stream](DurableState& state, Step& step) {
    state.workers.Detach(stream->id, step);
  });
  workers_[host].stream = nullptr;
}

void Job::Connect(int host) {
  Worker& worker = workers_[host];
  if (worker.incarnation.empty()) return;
  HangUp(host);
  const auto stream = worker.stream =
      std::make_shared<Stream>(Stream{world_.NewNumber(), world_.epoch()});
  worker.missed_heartbeats = 0;
  v1::AttachRequest::Hello hello;
  hello.set_peer_version(kPeerVersion);
  hello.set_attempt(++worker.attempts);
  hello.mutable_peer()->set_name(std::to_string(host));
  hello.mutable_peer()->set_incarnation(worker.incarnation);
  hello.mutable_peer()->set_address("127.0.0.1:1");
  for (int index = host; index < kProcesses; index += kHosts) {
    const Rank& rank = ranks_[index];
    if (!rank.claim.empty()) hello.add_member_ids(rank.claim);
    if (!rank.lingering.empty()) hello.add_lingering_ids(rank.lingering);
    if (rank.member.empty()) continue;
    hello.add_member_ids(rank.member);
    v1::AttachRequest::Running& running = Name(*hello.add_generations());
    running.set_id(rank.generation.id());
    running.set_number(rank.generation.number());
  }

  const auto down = [this, host, stream](const World::Action& action) {
    stream->down = std::max(stream->down, world_.now() + world_.Latency());
    world_.At(stream->down, host, [this, host, stream, action] {
      if (workers_[host].stream == stream) action();
    });
  };
  const WorkerStream far_end = {
      stream->id,
      [this, host, down](const auto& message) {
        down([this, host, message] { Receive(host, *message); });
      },
      [this, host, down](const absl::Status&) {
        down([this, host] { Connect(host); });
      }};
  Up(host, [hello, far_end](DurableState& state, Step& step) {
    if (const absl::Status status = state.workers.Attach(hello, far_end, step);
        !status.ok())
      far_end.close(status);
  });
  for (int index = host; index < kProcesses; index += kHosts) Claim(index);
}

void Job::Heartbeat(int host) {
  if (++workers_[host].missed_heartbeats > 3) Connect(host);
  Send(host, {});
  world_.After(absl::Milliseconds(400), [this, host] { Heartbeat(host); });
}

void Job::KillWorker(int host, absl::Duration downtime) {
  if (std::exchange(workers_[host].incarnation, "").empty()) return;
  HangUp(host);
  for (int index = host; index < kProcesses; index += kHosts) {
    Rank& rank = ranks_[index];
    rank.member = rank.lingering = "";
    if (!rank.claim.empty()) rank.claim = world_.NewId();
    FinishCollective(index);
  }
  for (auto& [id, generation] : generations_) generation.OnWorkerDied(host);
  world_.After(downtime, [this, host] {
    workers_[host].incarnation = world_.NewId();
    Connect(host);
  });
}

void Job::Receive(int host, const v1::AttachResponse& message) {
  workers_[host].missed_heartbeats = 0;
  if (const v1::Peer& peer = message.doubted_peer();
      message.has_doubted_peer() &&
      workers_[std::stoi(peer.name())].incarnation != peer.incarnation()) {
    v1::AttachRequest testimony;
    testimony.set_closed_peer(peer.incarnation());
    Send(host, testimony);
  }
  if (message.has_assignment()) Assign(host, message.assignment().group());
  if (const auto failed = generations_.find(message.fault().generation_id());
      failed != generations_.end())
    failed->second.Fail(host, message.fault().fault());
  if (const auto replaced = generations_.find(message.replaced_generation());
      replaced != generations_.end())
    replaced->second.Replace(host);
  for (int index = host; index < kProcesses; index += kHosts) {
    Rank& rank = ranks_[index];
    if (!rank.claim.empty() &&
        message.refused_join().member_id() == rank.claim) {
      Leave(index, rank.claim, /*keep_place=*/false);
      Reform(index);
    }
  }
}

void Job::Assign(int host, const v1::Group& group) {
  const v1::Generation& assigned = group.generation();
  CheckMembership(assigned);
  SimulatedGeneration& generation =
      generations_.try_emplace(assigned.id(), world_, group, HooksFor(assigned))
          .first->second;
  if (!generation.Open(host)) return;
  std::vector<int> gone;
  for (const v1::Member& member : assigned.members()) {
    if (assigned.peers(member.peer()).incarnation() !=
        workers_[host].incarnation)
      continue;
    const Rank* rank = std::ranges::find(ranks_, member.id(), &Rank::claim);
    if (rank == std::end(ranks_)) {
      gone.push_back(member.rank());
    } else {
      Seat(static_cast<int>(rank - ranks_), assigned, member);
    }
  }
  for (const int rank : gone) generation.Depart(rank, v1::Fault::KIND_DEAD);
}

SimulatedGeneration::Hooks Job::HooksFor(const v1::Generation& generation) {
  // Calls `method` if the rank's process is still in the generation.
  const auto with_rank = [this, id = generation.id()](
                             int rank, void (Job::*method)(int)) {
    for (int index = 0; index < kProcesses; ++index) {
      const Rank& each = ranks_[index];
      if (!each.member.empty() && each.generation.id() == id &&
          each.rank == rank)
        (this->*method)(index);
    }
  };
  return {
      .is_alive =
          [this](const v1::Peer& peer) {
            return workers_[std::stoi(peer.name())].incarnation ==
                   peer.incarnation();
          },
      .tell_coordinator =
          [this](int host, const v1::AttachRequest& message) {
            // Model the coordinator's answer to a root-cause request. It either
            // confirms the worker's own fault, or does not arrive in time.
            v1::AttachRequest news = message;
            if (message.has_overdue() && world_.Chance(50))
              *news.mutable_fault() = message.overdue().fault();
            Send(host, news);
            return true;
          },
      .on_success = [=](int rank) { with_rank(rank, &Job::FinishCollective); },
      .on_end =
          [=](int rank, const v1::Fault&) {
            with_rank(rank, &Job::EndGeneration);
          }};
}

// Ranks.

void Job::KillRank(int index, absl::Duration downtime) {
  Rank& rank = ranks_[index];
  if (rank.lineage.empty()) return;
  Rank killed = std::exchange(rank, {});
  if (!killed.member.empty())
    generations_.at(killed.generation.id())
        .Depart(killed.rank, v1::Fault::KIND_DEAD);
  for (std::string* id : {&killed.claim, &killed.member, &killed.lingering})
    Leave(index, *id, /*keep_place=*/false);
  world_.After(downtime, [this, index] {
    ranks_[index].lineage = world_.NewId();
    Reform(index);
  });
}

void Job::Claim(int index) {
  const Rank& rank = ranks_[index];
  if (rank.claim.empty()) return;
  v1::AttachRequest message;
  v1::JoinGroupRequest& join = Name(*message.mutable_join());
  join.set_member_id(rank.claim);
  join.set_rank(rank.rank);
  join.mutable_options()->mutable_timeout()->set_seconds(4);
  join.mutable_elasticity()->set_min_size(2);
  join.mutable_elasticity()->set_max_size(kMaxSize);
  *join.mutable_elasticity()->mutable_last_call() =
      ToProto(absl::Milliseconds(200));
  join.mutable_lineage()->set_id(rank.lineage);
  join.mutable_lineage()->set_generation(rank.generation.number());
  join.mutable_lineage()->set_lacks_state(rank.in_doubt);
  Send(HostOf(index), message);
}

void Job::Leave(int index, std::string& id, bool keep_place) {
  if (id.empty()) return;
  v1::AttachRequest message;
  Name(*message.mutable_leave()).set_member_id(std::exchange(id, ""));
  message.mutable_leave()->set_keep_place(keep_place);
  Send(HostOf(index), message);
}

void Job::EndGeneration(int index) {
  Rank& rank = ranks_[index];
  if (!rank.member.empty()) rank.lingering = rank.member;
  Leave(index, rank.member, /*keep_place=*/true);
  FinishCollective(index);
}

void Job::FinishCollective(int index) {
  if (std::exchange(ranks_[index].in_collective, false)) Vote(index);
}

void Job::Reform(int index) {
  if (const Rank& rank = ranks_[index]; !rank.member.empty())
    generations_.at(rank.generation.id())
        .Depart(rank.rank, v1::Fault::KIND_LEFT);
  EndGeneration(index);
  ranks_[index].claim = world_.NewId();
  Claim(index);
}

void Job::CheckMembership(const v1::Generation& generation) {
  std::vector<std::string> lineages;
  for (const v1::Member& member : generation.members())
    lineages.push_back(member.lineage());
  world_.Require(
      lineages.size() >= 2 && lineages.size() <= kMaxSize &&
          std::set(lineages.begin(), lineages.end()).size() == lineages.size(),
      "a generation has 2 to 4 distinct members");
  lineages.push_back(generation.id());
  world_.Require(
      memberships_.try_emplace(generation.number(), lineages).first->second ==
          lineages,
      "one membership per generation");

  const auto last = memberships_.find(generation.number() - 1);
  if (last == memberships_.end()) return;
  auto place = last->second.begin();
  for (const v1::Member& member : generation.members()) {
    place = member.is_new()
                ? last->second.end()
                : std::find(place, last->second.end(), member.lineage());
    world_.Require(member.is_new() || place != last->second.end(),
                   "survivors come first and keep their order");
  }
}

void Job::Seat(int index, const v1::Generation& generation,
               const v1::Member& member) {
  Rank& rank = ranks_[index];
  const int64_t step =
      generation.has_committed_step() ? generation.committed_step() + 1 : 0;
  world_.Require(member.is_new() || rank.step == step,
                 "a rank that is not new has the latest state");
  Leave(index, rank.lingering, /*keep_place=*/false);
  rank = {.lineage = rank.lineage,
          .member = member.id(),
          .generation = generation,
          .rank = member.rank(),
          .step = step};
  RunStep(index);
}

// In a storm, a rank sometimes makes the wrong call, or misses the timeout.
void Job::RunStep(int index) {
  const bool late = world_.stormy() && world_.Chance(1);
  world_.After(world_.UpTo(late ? 7000 : 150),
               [this, index, lineage = ranks_[index].lineage] {
                 Rank& rank = ranks_[index];
                 if (rank.lineage != lineage) return;
                 if (rank.member.empty()) return Vote(index);
                 rank.in_collective = true;
                 generations_.at(rank.generation.id())
                     .Submit(rank.rank,
                             world_.stormy() && world_.Chance(1) ? 1 : 0);
               });
}

void Job::Vote(int index) {
  world_.After(
      world_.UpTo(150), [this, index, lineage = ranks_[index].lineage] {
        const Rank& rank = ranks_[index];
        if (rank.lineage != lineage) return;
        v1::CommitRequest vote;
        Name(vote).set_generation_id(rank.generation.id());
        vote.set_rank(rank.rank);
        vote.set_step(rank.step);
        vote.set_attempt(rank.attempt);
        vote.set_success(!rank.member.empty() &&
                         !(world_.stormy() && world_.Chance(5)));
        const Question question = {vote.generation_id(), vote.step(),
                                   vote.attempt()};
        if (vote.success()) votes_for_[question].insert(rank.rank);
        world_.Call<v1::CommitResponse>(
            HostOf(index),
            [vote](DurableState& state, const auto& caller, Step& step) {
              state.rendezvous.Commit(vote, caller, step);
            },
            [this, index, lineage, question](const auto& answer) {
              if (ranks_[index].lineage == lineage)
                Learn(index, question, answer);
            });
      });
}

void Job::Learn(int index, const Question& question,
                const absl::StatusOr<v1::CommitResponse>& answer) {
  Rank& rank = ranks_[index];
  if (!answer.ok()) {
    world_.Require(absl::IsNotFound(answer.status()),
                   "a vote in good order gets an answer");
    rank.in_doubt = true;
    return Reform(index);
  }
  const auto [known, is_first] =
      answers_.try_emplace(question, answer->committed());
  world_.Require(known->second == answer->committed(), "one answer per commit");
  if (answer->committed()) {
    world_.Require(
        std::ssize(votes_for_[question]) == rank.generation.members_size(),
        "a step counts only if all voted for it");
    world_.Require(
        generation_of_step_.try_emplace(rank.step, rank.generation.number())
                .first->second == rank.generation.number(),
        "a step counts once");
    full_steps_ +=
        is_first && rank.generation.members_size() == kMaxSize ? 1 : 0;
    ++rank.step;
    rank.attempt = 0;
  } else {
    ++rank.attempt;
  }
  const bool goes_on = answer->committed() ||
                       answer->fault().cause() == "not all ranks voted success";
  goes_on && !answer->should_grow() && !rank.member.empty() ? RunStep(index)
                                                            : Reform(index);
}

}  // namespace muster::simulation
