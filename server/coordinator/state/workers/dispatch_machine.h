#ifndef MUSTER_SERVER_COORDINATOR_STATE_WORKERS_DISPATCH_MACHINE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_WORKERS_DISPATCH_MACHINE_H_

#include <map>
#include <string>
#include <vector>

#include "muster/v1/dispatch.pb.h"
#include "server/coordinator/state/rendezvous/rendezvous_machine.h"

namespace muster {

// Implements the Dispatch service as a state machine. dispatch.proto documents
// the calls.
//
// Call() sends a remote call to each worker. The worker then joins a temporary
// group and runs the operator in it. Running calls are not stored. Not
// thread-safe.
class DispatchMachine {
 public:
  DispatchMachine(RendezvousMachine& rendezvous, GroupState::IdSource new_id)
      : rendezvous_(rendezvous), new_id_(std::move(new_id)) {}

  absl::StatusOr<v1::ListOperatorsResponse> ListOperators(
      const v1::ListOperatorsRequest& request, Step& step);
  absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request,
                                              Step& step);
  void Call(const v1::CallRequest& request, Caller<v1::CallResponse> caller,
            Step& step);

  // Handles a worker's result of a remote call.
  void Receive(const std::string& incarnation,
               const v1::RemoteCallResult& answer, Step& step);
  // Ends the calls whose workers are overdue or gone.
  void Tick(Step& step);
  // Fails a Call if it still waits.
  void Fail(uint64_t call_id, const absl::Status& error, Step& step);
  void FailAll(const absl::Status& error, Step& step);

 private:
  struct Running {
    std::string job;
    Caller<v1::CallResponse> caller;
    // Indexed by rank. A result is marked `silent` until its worker answers.
    std::vector<std::string> incarnations;
    v1::CallResponse response;
    int unanswered = 0;
    absl::Time deadline;
  };
  using Calls = std::map<std::string, Running>;

  absl::StatusOr<std::vector<v1::Peer>> ChooseWorkers(
      const v1::CallRequest& request) const;
  absl::Status Start(const v1::CallRequest& request,
                     const Caller<v1::CallResponse>& caller, Step& step);
  void Finish(Calls::iterator call, const absl::Status& error, Step& step);

  RendezvousMachine& rendezvous_;
  const GroupState::IdSource new_id_;
  // By the name of their group.
  Calls calls_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_WORKERS_DISPATCH_MACHINE_H_
