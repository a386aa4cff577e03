#include "tests/simulation/generation.h"

#include <algorithm>
#include <optional>
#include <string>

#include "core/transport/control/agreement.h"
#include "server/worker/failures/failure_machine.h"
#include "server/worker/failures/faults.h"
#include "server/worker/generation/assignment.h"

namespace muster::simulation {

// Takes the place of the worker's Generation class.
class SimulatedGeneration::Worker final : public FailureMachine::Delegate {
 public:
  Worker(SimulatedGeneration& all, int self)
      : all_(all),
        world_(all.world_),
        layout_(LayoutOf(all.group_.generation(), self)),
        members_(layout_.local_ranks().begin(), layout_.local_ranks().end()),
        agreement_(
            self, layout_.workers(),
            [this](int peer, absl::string_view head, absl::string_view tail) {
              SendEnvelope(peer, absl::StrCat(head, tail));
            }),
        failures_(all.group_, layout_, recent_failures_, *this) {}

  int self() const { return layout_.self; }
  FailureMachine& failures() { return failures_; }
  // The message that the worker sent to its peers when it closed the
  // generation.
  const std::optional<wire::v1::PeerMessage>& final_message() const {
    return final_message_;
  }

  void Submit(int rank, uint64_t call) {
    all_.calls_[rank].push_back(call);
    const int64_t sequence_number = Submitted(rank) - 1;
    const absl::Duration timeout = FromProto(all_.group_.options().timeout());
    After(timeout, [this, sequence_number, timeout] {
      if (head_ <= sequence_number) failures_.OnTimeout(timeout, world_.now());
    });
    ResumeCollectives();
  }

  void Depart(int rank, v1::Fault::Kind kind) {
    if (members_.contains(rank))
      failures_.OnDeparture({rank, kind, "a rank has gone",
                             Submitted(rank) > head_, world_.now()},
                            world_.now());
  }

  Delivery Carrying(const wire::v1::PeerMessage& message) const {
    return [from = self(), message](Worker& to) {
      to.world_.Require(
          to.failures_.OnPeerMessage(from, message, to.world_.now()).ok(),
          "workers accept each other's messages");
    };
  }

  FailureMachine::Progress progress() const override {
    return {.head = head_,
            .has_collectives = std::ranges::any_of(
                layout_.local_ranks(),
                [&](int rank) { return Submitted(rank) > head_; }),
            .kernel_is_running = running_,
            .deserted = members_.empty()};
  }

  v1::GenerationStatus StatusAt(int64_t sequence_number) const override {
    v1::GenerationStatus status;
    status.set_generation_id(all_.group_.generation().id());
    for (const int rank : layout_.local_ranks()) {
      v1::RankStatus& of_rank = *status.add_ranks();
      of_rank.set_rank(rank);
      of_rank.set_submitted(Submitted(rank));
      of_rank.set_left(!members_.contains(rank));
      if (sequence_number < head_ || sequence_number >= Submitted(rank))
        continue;
      of_rank.mutable_collective()->set_sequence_number(sequence_number);
      of_rank.mutable_collective()->set_digest(
          absl::StrCat(all_.calls_[rank][sequence_number]));
    }
    return status;
  }

  void SendToPeer(int peer, const wire::v1::PeerMessage& message) override {
    all_.Send(self(), peer, Carrying(message));
  }
  void Spread(const wire::v1::PeerMessage& message) override {
    for (int peer = 0; peer < layout_.workers(); ++peer) {
      if (peer != self()) SendToPeer(peer, message);
    }
  }
  bool TellCoordinator(v1::AttachRequest message) override {
    return all_.hooks_.tell_coordinator(all_.HostOf(self()), message);
  }
  void SetTimer(absl::Time time) override {
    After(time - world_.now(), [this] { failures_.OnTimer(world_.now()); });
  }
  void ReleaseRank(const FailureMachine::Departure& departure,
                   const v1::Fault& fault) override {
    members_.erase(departure.rank);
    all_.hooks_.on_end(departure.rank, fault);
  }
  void FailTransfersWith(const std::vector<int>&, const v1::Fault&) override {}
  void AbortKernel() override { aborted_ = true; }

  void ResumeCollectives() override {
    if (running_ || !failures_.MayStartCollective(world_.now()) ||
        !AgreeOnHead())
      return;
    running_ = true;
    After(world_.UpTo(10), [this] {
      running_ = false;
      if (!aborted_) Succeed();
      failures_.OnCollectiveEnded(
          aborted_ ? absl::AbortedError("") : absl::OkStatus(), std::nullopt,
          world_.now());
      ResumeCollectives();
    });
  }

  void Disconnect(const wire::v1::PeerMessage& notice) override {
    world_.Require(!final_message_.has_value(), "a generation closes once");
    final_message_ = notice;
    Spread(notice);
  }
  void Close(const v1::Fault& fault, bool) override {
    world_.Require(!running_, "no kernel runs after its ranks are released");
    world_.Require(!fault.at_fault().empty(), "every error names a rank");
    for (const int rank : std::exchange(members_, {}))
      all_.hooks_.on_end(rank, fault);
  }

 private:
  int64_t Submitted(int rank) const { return std::ssize(all_.calls_[rank]); }

  void After(absl::Duration delay, World::Action action) {
    world_.After(delay, [this, action = std::move(action)] {
      if (all_.IsAlive(self()) && !final_message_.has_value()) action();
    });
  }

  void SendEnvelope(int peer, const std::string& envelope) {
    all_.Send(self(), peer, [from = self(), envelope](Worker& to) {
      to.world_.Require(to.agreement_.Receive(from, envelope).ok(),
                        "workers accept each other's envelopes");
      to.ResumeCollectives();
    });
  }

  bool AgreeOnHead() {
    if (agreeing_on_ < head_) {
      std::set<uint64_t> calls;
      for (const int rank : layout_.local_ranks()) {
        if (Submitted(rank) <= head_) return false;
        calls.insert(all_.calls_[rank][head_]);
      }
      agreeing_on_ = head_;
      agreement_.Start({*calls.begin(), 0}, calls.size() == 1,
                       [](std::string&) {});
    }
    if (!agreement_.done()) {
      all_.Send(self(), agreement_.awaited(), nullptr);
      return false;
    }
    if (!agreement_.agreed()) failures_.OnMismatch(world_.now());
    return agreement_.agreed();
  }

  void Succeed() {
    for (const std::vector<uint64_t>& calls : all_.calls_)
      world_.Require(
          std::ssize(calls) > head_ && calls[head_] == all_.calls_[0].at(head_),
          "a collective succeeds only if all ranks made the same call");
    ++head_;
    for (const int rank : layout_.local_ranks()) all_.hooks_.on_success(rank);
  }

  SimulatedGeneration& all_;
  World& world_;
  const Layout layout_;
  std::set<int> members_;
  int64_t head_ = 0;
  int64_t agreeing_on_ = -1;
  bool running_ = false;
  bool aborted_ = false;
  std::optional<wire::v1::PeerMessage> final_message_;
  Agreement agreement_;
  RecentFailures recent_failures_;
  FailureMachine failures_;
};

SimulatedGeneration::SimulatedGeneration(World& world, v1::Group group,
                                         Hooks hooks)
    : world_(world),
      group_(std::move(group)),
      hooks_(std::move(hooks)),
      workers_(group_.generation().peers_size()),
      early_(workers_.size()),
      calls_(group_.generation().members_size()) {}

SimulatedGeneration::~SimulatedGeneration() = default;

int SimulatedGeneration::HostOf(int peer) const {
  return std::stoi(group_.generation().peers(peer).name());
}

bool SimulatedGeneration::IsAlive(int peer) const {
  return hooks_.is_alive(group_.generation().peers(peer));
}

SimulatedGeneration::Worker* SimulatedGeneration::WorkerOn(int host) const {
  for (int peer = 0; peer < std::ssize(workers_); ++peer) {
    if (HostOf(peer) == host && IsAlive(peer)) return workers_[peer].get();
  }
  return nullptr;
}

bool SimulatedGeneration::Open(int host) {
  for (int peer = 0; peer < std::ssize(workers_); ++peer) {
    if (HostOf(peer) != host || !IsAlive(peer) || workers_[peer] != nullptr)
      continue;
    workers_[peer] = std::make_unique<Worker>(*this, peer);
    world_.After(absl::ZeroDuration(), [this, peer] {
      for (const auto& [from, delivery] : std::exchange(early_[peer], {}))
        Arrive(from, peer, delivery);
    });
    return true;
  }
  return false;
}

void SimulatedGeneration::Submit(int rank, uint64_t call) {
  workers_[group_.generation().members(rank).peer()]->Submit(rank, call);
}

void SimulatedGeneration::Depart(int rank, v1::Fault::Kind kind) {
  workers_[group_.generation().members(rank).peer()]->Depart(rank, kind);
}

void SimulatedGeneration::Fail(int host, const v1::Fault& fault) {
  if (Worker* worker = WorkerOn(host))
    worker->failures().Fail(fault, world_.now());
}

void SimulatedGeneration::Replace(int host) {
  if (const Worker* worker = WorkerOn(host))
    Fail(host, FaultOfWorker(group_.generation(), worker->self(),
                             v1::Fault::KIND_DEAD,
                             "the group has gone on without this worker"));
}

// The network.

void SimulatedGeneration::Transmit(int from, int to, World::Action action) {
  absl::Time& arrival = last_arrival_[{from, to}];
  arrival = std::max(arrival, world_.now() + world_.Latency());
  world_.At(arrival, HostOf(from), [this, to, action = std::move(action)] {
    world_.At(world_.now(), HostOf(to), action);
  });
}

void SimulatedGeneration::Send(int from, int to, Delivery delivery) {
  if (delivery == nullptr && connected_.contains({from, to})) return;
  Transmit(from, to, [this, from, to, delivery = std::move(delivery)] {
    if (IsAlive(to) && (workers_[to] == nullptr || !early_[to].empty())) {
      early_[to].emplace_back(from, delivery);
    } else {
      Arrive(from, to, delivery);
    }
  });
}

void SimulatedGeneration::Arrive(int from, int to, const Delivery& delivery) {
  const auto reply = [&](const Delivery& answer) {
    Transmit(to, from, [this, from, answer] {
      if (IsAlive(from) && !workers_[from]->final_message().has_value())
        answer(*workers_[from]);
    });
  };
  if (!IsAlive(to))
    return reply([this, to](Worker& sender) {
      sender.failures().OnPeerLost(to, /*was_up=*/false,
                                   absl::UnavailableError("refused"),
                                   world_.now());
    });
  Worker& receiver = *workers_[to];
  if (const auto& final_message = receiver.final_message();
      final_message.has_value())
    return reply(receiver.Carrying(*final_message));
  connected_.insert({{from, to}, {to, from}});
  if (delivery != nullptr) delivery(receiver);
}

void SimulatedGeneration::OnWorkerDied(int host) {
  for (int peer = 0; peer < std::ssize(workers_); ++peer) {
    if (HostOf(peer) != host) continue;
    for (const auto& [from, delivery] : std::exchange(early_[peer], {}))
      Arrive(from, peer, delivery);
    for (int other = 0; other < std::ssize(workers_); ++other) {
      connected_.erase({peer, other});
      if (connected_.erase({other, peer}) == 0) continue;
      Transmit(peer, other, [this, peer, other] {
        if (IsAlive(other) && workers_[other] != nullptr)
          workers_[other]->failures().OnPeerLost(
              peer, /*was_up=*/true, absl::UnavailableError("reset"),
              world_.now());
      });
    }
  }
}

}  // namespace muster::simulation
