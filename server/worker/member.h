#ifndef MUSTER_SERVER_WORKER_MEMBER_H_
#define MUSTER_SERVER_WORKER_MEMBER_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "muster/v1/common.pb.h"

namespace muster {

class Generation;

// A rank that is attached to this worker, however it is attached. Called on the
// event loop; no call may destroy the member.
class Member {
 public:
  virtual ~Member() = default;

  // One of these two answers its request to join. It may use `generation` from
  // Admit() until End().
  virtual void Admit(Generation& generation, int rank) = 0;
  virtual void Refuse(const absl::Status& error) = 0;

  virtual void SetTimeout(absl::Duration timeout) = 0;
  virtual void Succeed(uint64_t work_id, absl::Duration duration) = 0;
  // Nothing uses the rank's memory any more, and its other works have failed.
  virtual void End(const v1::Fault& fault) = 0;

  // Whether it has yet to copy data that the running kernel has asked for.
  virtual bool StallsStaging() const = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_MEMBER_H_
