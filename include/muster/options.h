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

// Options that apply to all ranks of a group.
struct GroupOptions {
  // The backend cannot be changed once the group exists.
  std::string backend = "gloo";
  // How long a work may take. For a collective, the time starts when the
  // earlier collectives have finished. For a transfer, it starts at the call.
  absl::Duration timeout = absl::Minutes(30);
  // Fails a collective if a rank's input contains a NaN or an infinity. This
  // check and the next one are on if any rank asks for them, either here or
  // with MUSTER_CHECK_FINITE=1 or MUSTER_VERIFY_RESULTS=1. Subgroups inherit
  // both.
  bool check_finite = false;
  // Fails a collective if outputs that should be the same on all ranks differ.
  bool verify_results = false;
};

// The range within which the coordinator chooses the size of an elastic group.
// All ranks must give the same values.
struct Elasticity {
  int min_size = 1;
  int max_size = 1;
  // How long a first generation that has `min_size` ranks waits for more.
  absl::Duration last_call = absl::Seconds(2);
};

// Options for Join(). A field that is not set is read from the environment
// variable named in its comment, which `muster run` sets. The rank, size and
// job can also come from the variables of Slurm, mpirun or a Kubernetes Indexed
// Job.
struct JoinOptions {
  std::optional<int> rank;  // RANK
  std::optional<int> size;  // WORLD_SIZE
  std::string job;          // MUSTER_JOB
  // MUSTER_WORKER: the path of the worker's socket, or HOST:PORT to use gRPC.
  // If no worker is configured, the ranks on one host share private servers,
  // which the first rank starts.
  std::string worker;
  std::string token;  // MUSTER_TOKEN
  // If the ranks give different timeouts, the shortest is used. A group that
  // was declared at the coordinator keeps its declared options.
  GroupOptions group_options;
  // How long to wait for the worker, the coordinator and the other ranks.
  absl::Duration join_timeout = absl::Minutes(5);
  // Called ten times a second during the wait. If it returns true, the join
  // fails with CANCELLED.
  std::function<bool()> cancelled;
  // Makes the group elastic. `rank` and `size` must then not be set.
  std::optional<Elasticity> elasticity;
  // Used for connections to a worker's gRPC port, and for Commit(). A worker's
  // socket does not use TLS.
  TlsFiles tls;
};

struct ReformOptions {
  // Set this if the rank joined as a new rank and has not received the group's
  // state yet.
  bool lacks_state = false;
  // Defaults to the join timeout of the original Join().
  std::optional<absl::Duration> join_timeout;
  // As in JoinOptions.
  std::function<bool()> cancelled;
};

struct SubgroupOptions {
  // Must be unique in the job. The default is built from the parent's name and
  // the ranks.
  std::string name;
  // Defaults to the parent's timeout.
  std::optional<absl::Duration> timeout;
  absl::Duration join_timeout = absl::Minutes(5);
  // As in JoinOptions.
  std::function<bool()> cancelled;
};

// The options of collectives. In each of the structs below, `timeout` overrides
// the group's timeout and starts at the call. `name` distinguishes collectives
// that are otherwise equal, and must be the same on all ranks.
struct CallOptions {
  std::optional<absl::Duration> timeout;
  std::string name;
};

// Options for AllReduce() and for the other reductions that have no root.
struct AllReduceOptions {
  ReduceOp reduce_op = ReduceOp::kSum;
  std::optional<absl::Duration> timeout;
  std::string name;
  // The factor of kPremulSum. It must be the same on all ranks.
  double factor = 1;
  // Only for AllReduce() of float32. With kFloat16 or kBFloat16, workers
  // exchange half as many bytes, and the result has the precision of that
  // dtype.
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
  // A receive matches only a send with the same tag. The tag must be between
  // -2^53 and 2^53.
  int64_t tag = 0;
  std::optional<absl::Duration> timeout;
};

struct BoxedOptions {
  // The operator's numeric arguments by name, such as {{"k", 10}}.
  std::map<std::string, double> arguments;
  std::optional<ReduceOp> reduce_op;
  std::optional<DType> wire_dtype;
  // The outputs of an operator that does not work in place. If this list is
  // empty, the work allocates them.
  TensorList outputs;
  std::optional<absl::Duration> timeout;
  std::string name;
  CallOrigin origin;
};

}  // namespace muster

#endif  // MUSTER_OPTIONS_H_
