#ifndef MUSTER_TESTS_SIMULATION_JOB_H_
#define MUSTER_TESTS_SIMULATION_JOB_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "tests/simulation/generation.h"
#include "tests/simulation/world.h"

namespace muster::simulation {

inline constexpr int kProcesses = 5;
// One process is a spare.
inline constexpr int kMaxSize = 4;

// Simulates an elastic job that runs a collective and commits in each step. The
// ranks, and the workers' streams to the coordinator, are simplified models.
// They check every message that they receive.
class Job {
 public:
  explicit Job(World& world);

  // The rank or the worker comes back after `downtime`, as a new process.
  void KillRank(int index, absl::Duration downtime);
  void KillWorker(int host, absl::Duration downtime);
  void BreakStream(int host) { Connect(host); }

  // The number of steps that were committed while the group had its full size.
  int64_t full_steps() const { return full_steps_; }

 private:
  struct Stream {
    uint64_t id;
    int epoch;
    // When the latest message arrives in each direction. Later messages must
    // not arrive earlier.
    absl::Time up;
    absl::Time down;
  };
  struct Worker {
    // Empty while it is dead.
    std::string incarnation;
    std::shared_ptr<Stream> stream;
    int64_t attempts = 0;
    int missed_heartbeats = 0;
  };
  struct Rank {
    // Empty while it is dead.
    std::string lineage;
    // The rank's member ids at its worker: while it joins, while it is in a
    // generation, and after that generation has ended.
    std::string claim;
    std::string member;
    std::string lingering;
    v1::Generation generation;
    int rank = 0;
    int64_t step = 0;
    int64_t attempt = 0;
    bool in_doubt = false;
    bool in_collective = false;
  };
  // Generation id, step and attempt.
  using Question = std::tuple<std::string, int64_t, int64_t>;

  static int HostOf(int index) { return index % kHosts; }

  void Connect(int host);
  void HangUp(int host);
  void Up(int host, const World::StepFunction& function);
  void Send(int host, const v1::AttachRequest& message);
  void Heartbeat(int host);
  void Receive(int host, const v1::AttachResponse& message);

  void Assign(int host, const v1::Group& group);
  SimulatedGeneration::Hooks HooksFor(const v1::Generation& generation);

  void Claim(int index);
  void Leave(int index, std::string& id, bool keep_place);
  void EndGeneration(int index);
  void FinishCollective(int index);
  void Reform(int index);
  void CheckMembership(const v1::Generation& generation);
  void Seat(int index, const v1::Generation& generation,
            const v1::Member& member);
  void RunStep(int index);
  void Vote(int index);
  void Learn(int index, const Question& question,
             const absl::StatusOr<v1::CommitResponse>& answer);

  World& world_;
  Worker workers_[kHosts];
  Rank ranks_[kProcesses];
  // By id.
  std::map<std::string, SimulatedGeneration> generations_;

  // A record of all memberships, votes and decisions, to check that they are
  // consistent.
  std::map<int64_t, std::vector<std::string>> memberships_;
  std::map<Question, std::set<int>> votes_for_;
  std::map<Question, bool> answers_;
  std::map<int64_t, int64_t> generation_of_step_;
  int64_t full_steps_ = 0;
};

}  // namespace muster::simulation

#endif  // MUSTER_TESTS_SIMULATION_JOB_H_
