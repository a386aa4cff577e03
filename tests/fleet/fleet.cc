// A large job without its processes: workers that speak to a real coordinator,
// each over a connection of its own, and ranks that they make up. The job
// "fleet" has run for some steps, with the rank after ABSENT_RANK late in each,
// and for a minute all ranks but ABSENT_RANK have waited at the next. It prints
// "stuck" once it is.
//
//   fleet COORDINATOR RANKS WORKERS STEPS ABSENT_RANK

#include <atomic>
#include <deque>
#include <iostream>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "core/base/proto_time.h"
#include "core/transport/handshake.h"
#include "grpcpp/grpcpp.h"
#include "muster/v1/workers.grpc.pb.h"
#include "proto/rpc/rpc.h"

namespace muster {
namespace {

constexpr char kSignature[] = "allreduce(avg, float32[1024, 512])";
constexpr absl::Duration kStep = absl::Milliseconds(100);
constexpr absl::Duration kLateness = absl::Milliseconds(20);
constexpr absl::Duration kStall = absl::Minutes(1);

struct Plan {
  std::string coordinator;
  int ranks;
  int workers;
  int steps;
  int absent;
  std::atomic<int> stuck_workers = 0;
};

class SimulatedWorker {
 public:
  SimulatedWorker(Plan& plan, int index)
      : plan_(plan),
        name_(absl::StrCat("node-", index)),
        first_(index * plan.ranks / plan.workers),
        end_((index + 1) * plan.ranks / plan.workers),
        stub_(v1::Workers::NewStub(Dial(plan.coordinator))),
        stream_(stub_->Attach(&context_)) {
    v1::AttachRequest message;
    message.mutable_hello()->set_peer_version(kPeerVersion);
    v1::Peer& peer = *message.mutable_hello()->mutable_peer();
    peer.set_name(name_);
    peer.set_incarnation(name_);
    // Nobody calls it.
    peer.set_address("127.0.0.1:1");
    Send(message);
    std::thread(&SimulatedWorker::Serve, this).detach();
  }

  void Send(const v1::AttachRequest& message) {
    absl::MutexLock lock(&mutex_);
    stream_->Write(message);
  }

 private:
  void Serve() {
    for (int rank = first_; rank < end_; ++rank) {
      v1::AttachRequest message;
      v1::JoinGroupRequest& join = *message.mutable_join();
      join.set_job("fleet");
      join.set_group("train");
      join.set_rank(rank);
      join.set_size(plan_.ranks);
      join.set_member_id(absl::StrCat(rank));
      join.mutable_process()->set_host(name_);
      join.mutable_process()->set_pid(4000 + rank - first_);
      Send(message);
    }
    // A new message each time lets go of the table of all ranks.
    for (auto message = std::make_unique<v1::AttachResponse>();
         stream_->Read(message.get());
         message = std::make_unique<v1::AttachResponse>()) {
      if (message->has_roll_call()) Answer(message->roll_call());
      if (!message->has_assignment()) continue;
      generation_ = message->assignment().group().generation().id();
      Report();
      ++plan_.stuck_workers;
    }
    std::cerr << name_ << " has lost its stream\n";
    std::_Exit(1);
  }

  void Report() {
    v1::AttachRequest message;
    v1::Report& report = *message.mutable_report();
    report.set_job("fleet");
    report.set_generation_id(generation_);
    report.mutable_top()->set_group("train");
    report.mutable_top()->set_generation_id(generation_);
    *report.mutable_age() = ToProto(plan_.steps * kStep);
    *report.mutable_longest_wait() = ToProto(kStall);
    for (int rank = first_; rank < end_; ++rank) {
      const absl::Duration waited =
          rank == plan_.absent + 1 ? absl::ZeroDuration() : kLateness;
      for (int step = 0; step < plan_.steps + (rank == plan_.absent ? 0 : 1);
           ++step)
        AddWork(rank, step, waited, *report.add_works());
      v1::Pace::OfRank& pace = *report.mutable_pace()->add_ranks();
      pace.set_top_rank(rank);
      pace.set_works(plan_.steps);
      pace.set_seconds_waited(absl::ToDoubleSeconds(plan_.steps * waited));
    }
    v1::WorkTotals& totals = *report.add_totals();
    totals.set_group("train");
    totals.set_operator_("allreduce");
    totals.set_succeeded(int64_t{plan_.steps} * (end_ - first_));
    Send(message);
  }

  void AddWork(int rank, int step, absl::Duration waited,
               v1::WorkRecord& work) const {
    work.set_group("train");
    work.set_generation_id(generation_);
    work.set_rank(rank);
    work.set_top_rank(rank);
    work.set_sequence_number(step);
    work.set_signature(kSignature);
    work.mutable_context()->set_call_site("train.py:88");
    *work.mutable_submit_time() = ToProto(absl::UnixEpoch() + step * kStep);
    work.set_state(step < plan_.steps ? v1::WorkRecord::STATE_SUCCEEDED
                                      : v1::WorkRecord::STATE_WAITING);
    if (step < plan_.steps)
      *work.mutable_duration() = *work.mutable_waited() = ToProto(waited);
  }

  void Answer(const v1::RollCall& question) {
    v1::AttachRequest message;
    *message.mutable_roll_call_answer()->mutable_question() = question;
    v1::Standing& standing =
        *message.mutable_roll_call_answer()->add_generations();
    standing.set_generation_id(generation_);
    for (int rank = first_; rank < end_; ++rank) {
      v1::Standing::OfRank& state = *standing.add_ranks();
      state.set_rank(rank);
      state.set_state("sleeping");
      state.set_submitted(plan_.steps + (rank == plan_.absent ? 0 : 1));
      *state.mutable_idle() = ToProto(kStall);
      if (rank == plan_.absent) continue;
      v1::Standing::Pending& work = *state.mutable_collective();
      work.set_sequence_number(plan_.steps);
      work.set_signature(kSignature);
      work.set_digest(std::string(16, 'x'));
      work.set_call_site("train.py:88");
      *work.mutable_waited() = ToProto(kStall);
    }
    Send(message);
  }

  Plan& plan_;
  const std::string name_;
  const int first_;
  const int end_;
  const std::unique_ptr<v1::Workers::Stub> stub_;
  grpc::ClientContext context_;
  const std::unique_ptr<
      grpc::ClientReaderWriter<v1::AttachRequest, v1::AttachResponse>>
      stream_;
  std::string generation_;
  absl::Mutex mutex_;
};

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  if (argc != 6) {
    std::cerr << "usage: fleet COORDINATOR RANKS WORKERS STEPS ABSENT_RANK\n";
    return 2;
  }
  muster::Plan plan = {argv[1], std::atoi(argv[2]), std::atoi(argv[3]),
                       std::atoi(argv[4]), std::atoi(argv[5])};
  std::deque<muster::SimulatedWorker> workers;
  for (int index = 0; index < plan.workers; ++index)
    workers.emplace_back(plan, index);
  for (bool told = false;; absl::SleepFor(absl::Seconds(1))) {
    for (muster::SimulatedWorker& worker : workers) worker.Send({});
    if (plan.stuck_workers == plan.workers && !std::exchange(told, true))
      std::cout << "stuck\n" << std::flush;
  }
}
