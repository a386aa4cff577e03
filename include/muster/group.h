#ifndef MUSTER_GROUP_H_
#define MUSTER_GROUP_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "muster/bucketer.h"
#include "muster/options.h"
#include "muster/work.h"

namespace muster {

class Membership;

// An argument that accepts a single tensor or a list of any number of tensors.
struct Tensors : TensorList {
  using TensorList::TensorList;
  // NOLINTNEXTLINE(google-explicit-constructor)
  Tensors(TensorList list) : TensorList(std::move(list)) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  Tensors(Tensor tensor) { push_back(std::move(tensor)); }
};

// The outcome of a vote on a step. All ranks of the generation get the same
// decision.
struct Decision {
  bool committed = false;
  // True if a newcomer is waiting and the group has room for it. It is admitted
  // if all ranks call Reform() now.
  bool should_grow = false;
  // If the step was not committed, this gives the cause and the ranks at fault.
  absl::Status why_not;
};

// A rank's handle to one generation of a group, on which it calls collectives.
// Copies share the same membership, and the rank leaves the group when the last
// copy is destroyed. Thread-safe, but all ranks must submit the same
// collectives in the same order.
//
// Collectives are asynchronous: each returns a Work without waiting for other
// ranks. The caller must keep the tensors' memory alive until the work has
// completed, unless the tensors own it. A call with a bad argument returns a
// Work that has already failed. Such a call uses no sequence number, and the
// group remains usable. Any other failure ends the generation on every rank.
// Call Reform() to get the next generation.
//
// A collective that is started by a callback (see Future::Then) is matched only
// with collectives of the other ranks' callbacks. Such a call waits until all
// callbacks that were added earlier have returned, and only then returns its
// Work. The first such call also waits until every rank has started a
// collective from a callback.
//
// Tensors from AllocateShared() are used without copying. All other tensors are
// copied.
//
// Some calls take one tensor for each rank, and these tensors may differ in
// size. If you pass a single tensor instead, it is split into size() equal
// parts. Use SplitRows() for unequal parts. Outputs are optional, as in
// AllGather({}, input). The work then allocates outputs of the right size, and
// its Result() returns them.
//
// A call is refused if memory that it writes overlaps another of its tensors,
// or if elements of a written tensor overlap each other. The exception is that
// an output may be exactly the same view as this rank's own input for that
// output. Works that share memory take effect in the order in which they were
// submitted, even if they belong to different groups of the process.
class Group {
 public:
  const std::string& job() const;
  const std::string& name() const;
  // The coordinator's addresses as the worker knows them, as "HOST:PORT,...".
  const std::string& coordinator() const;
  int rank() const;
  int size() const;
  int64_t generation() const;
  GroupOptions options() const;
  // Returns the ranks that lack the previous generation's state. In the first
  // generation, these are all ranks. In an elastic group, they have the highest
  // numbers.
  std::vector<int> new_ranks() const;
  // Returns the lowest rank that has the state, which is the rank to broadcast
  // the state from. Returns 0 if no rank has it.
  int state_rank() const;
  // Returns the last step that an earlier generation committed, if any.
  std::optional<int64_t> committed_step() const;

  // Returns true if a step was committed but no rank has the state any more.
  // Works, Commit(), Subgroup() and Reform() then fail with FAILED_PRECONDITION
  // until the program has loaded a checkpoint and called MarkRestored().
  bool state_lost() const;
  void MarkRestored() const;

  // Leaves this generation, whether or not it has failed, and waits for the
  // next one. In an elastic group, the next generation has the surviving ranks
  // in their old order, followed by newcomers, and dead ranks are not waited
  // for. In a group of fixed size, each rank keeps its number, and a dead rank
  // must be replaced. If the worker or the coordinator is down, this call waits
  // for it. After an error, you can call Reform() again. On a subgroup, it
  // fails with FAILED_PRECONDITION.
  absl::StatusOr<Group> Reform(const ReformOptions& options = {}) const;

  // Votes on whether a step counts, and waits for the decision. The step is
  // committed if all ranks vote for success. It is not committed if any rank
  // votes no, or if the generation ends first. Step numbers must not decrease,
  // but a step that was not committed can be tried again.
  //
  // Before it votes, the call waits for the pending collectives of the group
  // and its subgroups. If any of their works has failed or was refused since
  // the last vote, this rank votes no. If one rank has submitted a collective
  // that another rank has not, the generation ends.
  //
  // If the coordinator is down, the call waits for up to the group's timeout
  // plus the join timeout. After an error, the decision is unknown. Either call
  // Commit() again, or call Reform(), which then treats this rank as new.
  absl::StatusOr<Decision> Commit(int64_t step, bool success = true) const;

  // Returns the number of newcomers that are waiting to join. Different ranks
  // may get different answers. Fails if the coordinator stays unreachable for
  // the join timeout.
  absl::StatusOr<int> Waiting() const;

  // Changes the timeout on all ranks, including for pending works. The change
  // reaches other workers through the coordinator. Fails if the timeout is out
  // of range.
  absl::Status SetTimeout(absl::Duration timeout) const;

  // Forms a subgroup of the given ranks, in the given order, and waits until
  // all of them have joined. Only those ranks call this method, and any other
  // rank gets INVALID_ARGUMENT. The rank stays in this group for as long as the
  // subgroup exists, and the subgroup ends if this group fails. The subgroup's
  // errors name ranks by their numbers in the top group.
  absl::StatusOr<Group> Subgroup(const std::vector<int>& ranks,
                                 const SubgroupOptions& options = {}) const;

  // Reduces the tensors of all ranks, and writes the result into each of them.
  // All tensors must have the same dtype and shape.
  Work AllReduce(Tensors tensors, const AllReduceOptions& options = {},
                 CallSite site = CallSite::Current()) const;
  // Like AllReduce(), but writes the result only into one tensor of the root
  // rank.
  Work Reduce(Tensors tensors, const ReduceOptions& options = {},
              CallSite site = CallSite::Current()) const;
  // Reduces input r of all ranks into the output of rank r. With several
  // outputs, `inputs` holds one set of size() tensors for each output, in the
  // same order.
  Work ReduceScatter(Tensors outputs, Tensors inputs,
                     const AllReduceOptions& options = {},
                     CallSite site = CallSite::Current()) const;

  // Sums or averages the sparse tensors of all ranks. The work's Result()
  // returns the indices, sorted and without duplicates, and the values.
  Work SparseAllReduce(const SparseTensor& tensor,
                       const AllReduceOptions& options = {},
                       CallSite site = CallSite::Current()) const;

  // Copies one tensor of the root rank into all other tensors of all ranks. All
  // tensors must have the same dtype and shape.
  Work Broadcast(Tensors tensors, const BroadcastOptions& options = {},
                 CallSite site = CallSite::Current()) const;

  // Like calling AllReduce() or Broadcast() for each tensor, but as a single
  // work. The tensors may differ in dtype and shape.
  Work AllReduceCoalesced(Tensors tensors, const AllReduceOptions& options = {},
                          CallSite site = CallSite::Current()) const;
  Work BroadcastCoalesced(Tensors tensors, const RootOptions& options = {},
                          CallSite site = CallSite::Current()) const;

  // Writes the input of rank r into output r. With several inputs, `outputs`
  // holds one set of size() tensors for each input, in the same order.
  Work AllGather(Tensors outputs, Tensors inputs,
                 const CallOptions& options = {},
                 CallSite site = CallSite::Current()) const;

  // Writes the input of rank r into the root's output r. The other ranks ignore
  // `outputs`, so all ranks can pass the same arguments.
  Work Gather(Tensors outputs, const Tensor& input,
              const RootOptions& options = {},
              CallSite site = CallSite::Current()) const;

  // Writes the root's input r into the output of rank r. The other ranks ignore
  // `inputs`, so all ranks can pass the same arguments.
  Work Scatter(const Tensors& output, Tensors inputs,
               const RootOptions& options = {},
               CallSite site = CallSite::Current()) const;

  // Writes input j of rank i into output i of rank j.
  Work AllToAll(Tensors outputs, Tensors inputs,
                const CallOptions& options = {},
                CallSite site = CallSite::Current()) const;

  // Completes when all ranks have reached it.
  Work Barrier(const CallOptions& options = {},
               CallSite site = CallSite::Current()) const;

  // Sends a tensor to one rank. The work completes when a matching receive has
  // the data. Sends to the same rank with the same tag arrive in order.
  Work Send(const Tensor& input, int destination_rank,
            const TransferOptions& options = {},
            CallSite site = CallSite::Current()) const;
  // Receives a tensor. The output must have the same dtype and number of
  // elements as the tensor that was sent. The work's source_rank() returns the
  // sender.
  Work Recv(Tensors output, int source_rank = kAnySource,
            const TransferOptions& options = {},
            CallSite site = CallSite::Current()) const;

  // Calls any operator by its name: CallBoxed("topk", scores, {.arguments =
  // {{"k", 10}}}).
  Work CallBoxed(const std::string& op_name, Tensors inputs,
                 const BoxedOptions& options = {},
                 CallSite site = CallSite::Current()) const;

  // Ends the generation on every rank, and reports this rank as at fault. Does
  // not wait.
  void Abort(const std::string& reason) const;
  // Says that this process is about to exit because of `error`. When the rank
  // then leaves or dies, the group counts as failed, and the other ranks'
  // errors and `muster why` quote the error. Unlike Abort(), this spares the
  // collectives that the rank has finished. It does nothing for a rank that
  // uses gRPC.
  void NoteExitError(const std::string& error) const;
  // Leaves the group immediately. This affects all copies of this Group and all
  // of its subgroups. If works are pending, the generation ends. Otherwise,
  // only the later works of the other ranks fail.
  void Leave() const;

 private:
  friend absl::StatusOr<Group> Join(const std::string&, const JoinOptions&);
  explicit Group(std::shared_ptr<Membership> membership)
      : membership_(std::move(membership)) {}

  std::shared_ptr<Membership> membership_;
};

// Claims a rank in the group `name`, and waits until all ranks are claimed. If
// the group is elastic and already running, waits until the group reforms and
// has room. The main errors are:
//   OUT_OF_RANGE       the group finished without admitting this process
//   ALREADY_EXISTS     another process holds the rank; the message names
//                      both processes
//   DEADLINE_EXCEEDED  the message names the ranks, the worker or the
//                      coordinator that the call was waiting for
absl::StatusOr<Group> Join(const std::string& name,
                           const JoinOptions& options = {});

// Returns a hook that averages a bucket over `group`. The hook keeps a copy of
// `group`.
BucketHook AverageHook(Group group);
// Like AverageHook(), but workers exchange dense float32 buckets as
// `wire_dtype`, which is kFloat16 or kBFloat16.
BucketHook CompressHook(Group group, DType wire_dtype);

// Creates a Bucketer that uses AverageHook(group).
absl::StatusOr<std::unique_ptr<Bucketer>> MakeBucketer(
    const Group& group, const TensorList& parameters,
    const BucketOptions& options = {});

}  // namespace muster

#endif  // MUSTER_GROUP_H_
