#ifndef MUSTER_CLIENT_CPP_GROUP_H_
#define MUSTER_CLIENT_CPP_GROUP_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "core/bucket/bucketer.h"
#include "core/tensor/shared_buffer.h"
#include "core/work/work.h"

namespace muster {

class Membership;

// What all ranks of a group share.
struct GroupOptions {
  // Fixed once the group exists.
  std::string backend = "gloo";
  // How long a work may take once the works before it have finished.
  absl::Duration timeout = absl::Minutes(30);
};

// What is not set here comes from the variable named, which `muster run` sets.
struct JoinOptions {
  std::optional<int> rank;  // RANK
  std::optional<int> size;  // WORLD_SIZE
  std::string job;          // MUSTER_JOB
  std::string worker;       // MUSTER_WORKER, the path of its socket
  std::string token;        // MUSTER_TOKEN
  // Of the ranks' timeouts, the shortest wins. A group that was declared at the
  // coordinator keeps its own options.
  GroupOptions group_options;
  // How long to wait for the worker, the coordinator and the other ranks.
  absl::Duration join_timeout = absl::Minutes(5);
};

// In each of these, `timeout` overrides the group's and counts from the call,
// and `name` tells apart calls that are otherwise equal: ranks must agree on
// it.
struct CallOptions {
  std::optional<absl::Duration> timeout;
  std::string name;
};

struct AllReduceOptions {
  ReduceOp reduce_op = ReduceOp::kSum;
  std::optional<absl::Duration> timeout;
  std::string name;
};

struct ReduceOptions {
  ReduceOp reduce_op = ReduceOp::kSum;
  int root_rank = 0;
  // Which of the root's tensors gets the result.
  int root_tensor = 0;
  std::optional<absl::Duration> timeout;
  std::string name;
};

struct BroadcastOptions {
  int root_rank = 0;
  // Which of the root's tensors is sent.
  int root_tensor = 0;
  std::optional<absl::Duration> timeout;
  std::string name;
};

// One tensor, or several of one dtype and shape.
struct Tensors : TensorList {
  using TensorList::TensorList;
  // NOLINTNEXTLINE(google-explicit-constructor)
  Tensors(TensorList list) : TensorList(std::move(list)) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  Tensors(Tensor tensor) { push_back(std::move(tensor)); }
};

// One rank's part in one generation of a group. Copies share it, and the last
// to go leaves the group. Thread-safe, but all ranks must submit the same
// collectives in the same order.
//
// No collective waits for another rank: each returns a Work. A bad argument
// gives one that has failed already, takes no sequence number and leaves the
// group usable. Any other failure ends the generation on every rank; Join()
// again.
//
// Tensors from AllocateShared() are used where they lie, and others are copied.
class Group {
 public:
  const std::string& job() const;
  const std::string& name() const;
  int rank() const;
  int size() const;
  int64_t generation() const;
  GroupOptions options() const;

  // Changes the timeout on all ranks, also for the works that are pending. It
  // reaches other workers through the coordinator.
  absl::Status SetTimeout(absl::Duration timeout) const;

  // Combines the tensors of all ranks, and writes the result into each.
  Work AllReduce(Tensors tensors, const AllReduceOptions& options = {},
                 CallSite site = CallSite::Current()) const;
  // The same, but only one tensor of one rank is written.
  Work Reduce(Tensors tensors, const ReduceOptions& options = {},
              CallSite site = CallSite::Current()) const;
  // Copies one tensor of one rank into all others.
  Work Broadcast(Tensors tensors, const BroadcastOptions& options = {},
                 CallSite site = CallSite::Current()) const;
  // Writes the input of rank r into outputs[r]. One contiguous output of size()
  // times the input's elements stands for its parts. The input may be the
  // rank's own part, but must overlap no other.
  Work AllGather(Tensors outputs, Tensor input, const CallOptions& options = {},
                 CallSite site = CallSite::Current()) const;
  // Completes when all ranks have reached it.
  Work Barrier(const CallOptions& options = {},
               CallSite site = CallSite::Current()) const;

  // Ends the generation on every rank, with this one at fault. Does not wait.
  void Abort(const std::string& reason) const;
  // Leaves now, for all copies. With works pending, that ends the generation;
  // with none, it fails only the other ranks' later works.
  void Leave() const;

 private:
  friend absl::StatusOr<Group> Join(const std::string&, const JoinOptions&);
  explicit Group(std::shared_ptr<Membership> membership)
      : membership_(std::move(membership)) {}

  std::shared_ptr<Membership> membership_;
};

// Claims a rank in the group `name`, and waits until all ranks are claimed.
//   ALREADY_EXISTS     another process holds the rank; names both
//   DEADLINE_EXCEEDED  names the ranks, the worker or the coordinator awaited
absl::StatusOr<Group> Join(const std::string& name,
                           const JoinOptions& options = {});

// The hook that averages a bucket over `group`.
BucketHook AverageHook(Group group);

// A Bucketer with that hook.
absl::StatusOr<std::unique_ptr<Bucketer>> MakeBucketer(
    const Group& group, const TensorList& parameters,
    const BucketOptions& options = {});

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_GROUP_H_
