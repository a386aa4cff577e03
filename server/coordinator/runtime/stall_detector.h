#ifndef MUSTER_SERVER_COORDINATOR_RUNTIME_STALL_DETECTOR_H_
#define MUSTER_SERVER_COORDINATOR_RUNTIME_STALL_DETECTOR_H_

#include <map>
#include <memory>
#include <set>
#include <string>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/runtime/diagnosis_round.h"

namespace muster {

// Finds out why jobs are stuck, on a thread of its own: the store waits only
// while the job's groups are copied. It looks into a job when it is asked, and
// by itself once something has waited for 2 seconds. Thread-safe.
class StallDetector {
 public:
  // A job that is stuck for `stall_time` is logged.
  StallDetector(Machines& machines, absl::Duration stall_time);
  ~StallDetector();

  // `reply` comes from any thread.
  void Why(const v1::WhyRequest& request, DiagnosisRound::Reply reply);
  // Takes what is for it among a worker's messages.
  void Receive(const std::string& incarnation, v1::AttachRequest& message);
  // The jobs that it has last found stuck, and since when.
  std::map<std::string, absl::Time> Stalls() const;
  // Fails the calls that wait, and all later ones.
  void Stop();

 private:
  struct Case {
    Case(EventLoop& loop, Machines& machines, const std::string& job)
        : round(loop, machines, job) {}

    DiagnosisRound round;
    absl::Time last_look = absl::InfinitePast();
    // The blame that was last logged in this stall.
    std::optional<std::string> logged;
  };

  Case& CaseOf(const std::string& job);
  // The jobs in which something has waited for long.
  std::set<std::string> FindWaiting();
  void Patrol();
  void Look(const std::string& job);

  Machines& machines_;
  const absl::Duration stall_time_;
  EventLoop loop_;
  std::map<std::string, Case> cases_;
  EventLoop::Timer patrol_timer_;
  mutable absl::Mutex mutex_;
  std::map<std::string, absl::Time> stalls_ ABSL_GUARDED_BY(mutex_);
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_RUNTIME_STALL_DETECTOR_H_
