#ifndef MUSTER_OPTIONS_H_
#define MUSTER_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "muster/call_context.h"
#include "muster/tensor.h"
#include "muster/tls_files.h"

namespace muster {

// What all ranks of a group share.
struct GroupOptions {
  // Fixed once the group exists.
  std::string backend = "gloo";
  // How long a work may take: a collective once those before it have finished,
  // and a transfer from its call.
  absl::Duration timeout = absl::Minutes(30);
  // Fails a collective to which a rank brings a NaN or an infinity. This and
  // the next are on if any rank asks for them, also by MUSTER_CHECK_FINITE=1 or
  // MUSTER_VERIFY_RESULTS=1, and pass on to subgroups.
  bool check_finite = false;
  // Fails a collective whose outputs should be the same on all ranks, and are
  // not.
  bool verify_results = false;
};

// The sizes between which the coordinator chooses. All ranks must give the
// same.
struct Elasticity {
  int min_size = 1;
  int max_size = 1;
  // How long a first generation that has `min_size` ranks waits for more.
  absl::Duration last_call = absl::Seconds(2);
};

// What is not set here comes from the variable named, which `muster run` sets.
// The first three can also come from those of Slurm, mpirun or an Indexed Job.
struct JoinOptions {
  std::optional<int> rank;  // RANK
  std::optional<int> size;  // WORLD_SIZE
  std::string job;          // MUSTER_JOB
  // MUSTER_WORKER: the path of its socket, or HOST:PORT to use gRPC. With
  // neither, the ranks of one host share private servers that the first starts.
  std::string worker;
  std::string token;  // MUSTER_TOKEN
  // Of the ranks' timeouts, the shortest wins. A group that was declared at the
  // coordinator keeps its own options.
  GroupOptions group_options;
  // How long to wait for the worker, the coordinator and the other ranks.
  absl::Duration join_timeout = absl::Minutes(5);
  // Asked ten times a second while it waits. True ends the wait with CANCELLED.
  std::function<bool()> cancelled;
  // Makes the group elastic. It then takes no rank and no size.
  std::optional<Elasticity> elasticity;
  // For a worker's gRPC port, and for Commit(). The socket needs none.
  TlsFiles tls;
};

struct ReformOptions {
  // This rank was new, and has not been given the group's state after all.
  bool lacks_state = false;
  // By default that of the first join.
  std::optional<absl::Duration> join_timeout;
  // As in JoinOptions.
  std::function<bool()> cancelled;
};

struct SubgroupOptions {
  // Unique in the job. By default it is made of the parent's name and the
  // ranks.
  std::string name;
  // By default the parent's.
  std::optional<absl::Duration> timeout;
  absl::Duration join_timeout = absl::Minutes(5);
  // Asked ten times a second while it waits. True ends the wait with CANCELLED.
  std::function<bool()> cancelled;
};

// In each of these, `timeout` overrides the group's and counts from the call,
// and `name` tells apart collectives that are otherwise equal: ranks must agree
// on it.
struct CallOptions {
  std::optional<absl::Duration> timeout;
  std::string name;
};

// Also for the other reductions that have no root.
struct AllReduceOptions {
  ReduceOp reduce_op = ReduceOp::kSum;
  std::optional<absl::Duration> timeout;
  std::string name;
  // For kPremulSum. Ranks must agree on it.
  double factor = 1;
  // For AllReduce() of float32: kFloat16 or kBFloat16, to send half as much
  // between workers and get a result of that precision.
  std::optional<DType> wire_dtype;
};

struct ReduceOptions {
  ReduceOp reduce_op = ReduceOp::kSum;
  int root_rank = 0;
  // Which of the root's tensors gets the result.
  int root_tensor = 0;
  std::optional<absl::Duration> timeout;
  std::string name;
  double factor = 1;
};

struct BroadcastOptions {
  int root_rank = 0;
  // Which of the root's tensors is sent.
  int root_tensor = 0;
  std::optional<absl::Duration> timeout;
  std::string name;
};

struct RootOptions {
  int root_rank = 0;
  std::optional<absl::Duration> timeout;
  std::string name;
};

inline constexpr int kAnySource = -1;

struct TransferOptions {
  // A receive takes only a send with the same tag. Within 2^53.
  int64_t tag = 0;
  std::optional<absl::Duration> timeout;
};

struct BoxedOptions {
  // The operator's numbers by name, such as {{"k", 10}}.
  std::map<std::string, double> arguments;
  std::optional<ReduceOp> reduce_op;
  std::optional<DType> wire_dtype;
  // For an operator that does not work in place. If empty, the work makes them.
  TensorList outputs;
  std::optional<absl::Duration> timeout;
  std::string name;
  CallOrigin origin;
};

}  // namespace muster

#endif  // MUSTER_OPTIONS_H_
