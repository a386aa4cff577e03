#ifndef MUSTER_SERVER_COORDINATOR_RUNTIME_DIAGNOSIS_ROUND_H_
#define MUSTER_SERVER_COORDINATOR_RUNTIME_DIAGNOSIS_ROUND_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/diagnosis/stall_memory.h"
#include "core/io/event_loop.h"
#include "server/coordinator/runtime/machines.h"

namespace muster {

// Calls the roll of one job's workers until everyone who has asked about the
// job has a verdict. All who ask share a round. Event loop only.
class DiagnosisRound {
 public:
  using Reply = std::function<void(absl::StatusOr<v1::WhyResponse>)>;
  // Only verdicts with this patience are remembered.
  static constexpr absl::Duration kPatience = absl::Seconds(1);

  DiagnosisRound(EventLoop& loop, Machines& machines, std::string job);
  // Fails those who wait.
  ~DiagnosisRound();

  // Within 2 seconds.
  void Ask(absl::Duration patience, Reply reply);
  // Ends the generation, within half a second.
  void Explain(v1::Overdue overdue);
  void Hear(const std::string& incarnation, v1::StatusReply answer);

  bool busy() const { return !requesters_.empty() || !overdue_.empty(); }
  const StallMemory& memory() const { return memory_; }

 private:
  struct Requester {
    absl::Duration patience;
    absl::Time since;
    Reply reply;
  };

  void Begin(absl::Duration answer_time);
  void OnTimer();
  void CallRoll(bool first);
  void Conclude();
  JobSnapshot TakeSnapshot();
  void EndOverdue(const JobSnapshot& snapshot);

  Machines& machines_;
  const std::string job_;
  std::vector<Requester> requesters_;
  // By generation id.
  std::map<std::string, v1::Overdue> overdue_;
  // Of the round that is under way; its id is 0 between rounds.
  int64_t round_ = 0;
  absl::Time round_start_;
  absl::Time deadline_;
  absl::flat_hash_set<std::string> silent_;
  std::vector<v1::GenerationStatus> statuses_;
  StallMemory memory_;
  EventLoop::Timer timer_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_RUNTIME_DIAGNOSIS_ROUND_H_
