#ifndef MUSTER_SERVER_WORKER_RANKS_RANK_CONNECTION_H_
#define MUSTER_SERVER_WORKER_RANKS_RANK_CONNECTION_H_

#include <cstddef>
#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "core/dispatch/submission.h"
#include "muster/v1/rendezvous.pb.h"

namespace muster {

class Generation;
class Quotas;

// The usual causes of a departure.
inline constexpr char kLeft[] = "a rank left the group";
inline constexpr char kDied[] = "a rank died or exited without leaving";

// The way to a rank's staged tensors for the event loop, which cannot wait: a
// slot for each lane and direction, apart from the kernels' window.
class Courier {
 public:
  virtual ~Courier() = default;

  virtual std::byte* slot(uint32_t lane, bool into_worker) = 0;
  // Has the rank copy elements into a slot or out of it. `done` comes from the
  // loop, unless the member has had End() by then.
  virtual void Carry(const Operand& tensor, int64_t first, int64_t elements,
                     uint32_t lane, bool into_worker,
                     std::function<void()> done) = 0;
};

// A rank that is attached to this worker, however it is attached. Called on the
// event loop; no call may destroy the member or call the generation's
// transfers.
class RankConnection {
 public:
  virtual ~RankConnection() = default;

  // One of these two answers its request to join. It may use `generation` from
  // Admit() until End().
  virtual void Admit(Generation& generation, int rank) = 0;
  virtual void Refuse(const absl::Status& error) = 0;

  virtual void SetTimeout(absl::Duration timeout) = 0;
  virtual void Succeed(const Submission& work, absl::Duration duration,
                       std::optional<int> source_rank) = 0;
  // Nothing uses the rank's memory any more, and its other works have failed.
  virtual void End(const v1::Fault& fault) = 0;

  // Null if the worker holds all its tensors.
  virtual Courier* courier() { return nullptr; }
  // Whether it has yet to copy data that the running kernel, or its courier,
  // has asked for.
  virtual bool StallsStaging() const { return false; }
  // As in v1::WhyResponse::Suspect.
  virtual std::string ProcessState() const { return ""; }
  // False only if none of its threads waits for a work of this group.
  virtual bool MayBeWaiting() const { return true; }
};

// How a member comes out of a generation.
enum class Exit {
  // It is still attached, and the next generation is to wait for it.
  kLingers,
  kFinished,
  kGone
};

// How members get into groups and out of them.
struct JoinHandler {
  // Leads to Admit() or Refuse(), later.
  std::function<void(const v1::JoinGroupRequest&, RankConnection&)> join;
  // The member has no more part in its generation, or wants none. If it
  // lingers, this comes again when it goes.
  std::function<void(const v1::JoinGroupRequest&, Exit)> leave;
  Quotas& quotas;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_RANK_CONNECTION_H_
