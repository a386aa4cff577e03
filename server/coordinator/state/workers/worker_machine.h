#ifndef MUSTER_SERVER_COORDINATOR_STATE_WORKERS_WORKER_MACHINE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_WORKERS_WORKER_MACHINE_H_

#include <cstdint>

#include "server/coordinator/state/rendezvous/rendezvous_machine.h"

namespace muster {

// The Workers service as a state machine; its proto is the manual. It passes on
// what workers ask for their ranks, and tells the groups when a worker is lost.
// Not thread-safe.
class WorkerMachine {
 public:
  WorkerMachine(Leases& leases, GroupTable& groups,
                RendezvousMachine& rendezvous)
      : leases_(leases), groups_(groups), rendezvous_(rendezvous) {}

  const Leases& leases() const { return leases_; }

  // A worker's stream: its first message, each later one, and its end.
  absl::Status Attach(const v1::AttachRequest::Hello& hello,
                      WorkerStream stream, Step& step);
  void Receive(uint64_t stream_id, const v1::AttachRequest& message,
               Step& step);
  void Detach(uint64_t stream_id, Step& step);

  // Ends the leases that are due, and asks after the workers in doubt.
  void Tick(Step& step);

  // Does nothing unless that generation is the latest of its group.
  void Fail(const v1::GenerationFault& news, Step& step);

 private:
  void DropClaimsOf(const std::string& incarnation, Step& step);
  void EndLeases(Step& step);
  void AskWitnesses(Step& step);

  Leases& leases_;
  GroupTable& groups_;
  RendezvousMachine& rendezvous_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_WORKERS_WORKER_MACHINE_H_
