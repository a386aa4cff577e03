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

// No tensor, one or several.
struct Tensors : TensorList {
  using TensorList::TensorList;
  // NOLINTNEXTLINE(google-explicit-constructor)
  Tensors(TensorList list) : TensorList(std::move(list)) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  Tensors(Tensor tensor) { push_back(std::move(tensor)); }
};

// What the ranks of a generation have decided about a step. All get the same.
struct Decision {
  bool committed = false;
  // A newcomer waits, and there is room: if all ranks Reform() now, it is
  // admitted.
  bool should_grow = false;
  // Unless it is committed: the cause, and the ranks at fault.
  absl::Status why_not;
};

// One rank's part in one generation of a group. Copies share it, and the last
// to go leaves the group. Thread-safe, but all ranks must submit the same
// collectives in the same order.
//
// No collective waits for another rank: each returns a Work. A bad argument
// gives one that has failed already, takes no sequence number and leaves the
// group usable. Any other failure ends the generation on every rank; Reform()
// gives the next.
//
// A collective that a callback starts (see Future::Then) matches only those of
// the other ranks' callbacks. Before it returns its Work, it waits until the
// callbacks that were added earlier have returned, and the first time also
// until all ranks have started one.
//
// Tensors from AllocateShared() are used where they lie, and others are copied.
//
// Where a call takes a tensor for each rank, their sizes may differ, and one
// tensor stands for size() equal parts of it; SplitRows() makes unequal ones.
// Where it takes outputs, they may be left out, as in AllGather({}, input): the
// work then makes them as large as they must be, and its Result() has them.
//
// A byte that a call writes must belong to one element of one of its tensors,
// or the call is refused. The exception is that an output may be the very same
// view as the rank's own input for it. Works that share memory, in any groups
// of the process, take effect in the order in which they were submitted.
class Group {
 public:
  const std::string& job() const;
  const std::string& name() const;
  int rank() const;
  int size() const;
  int64_t generation() const;
  GroupOptions options() const;
  // The ranks that lack the last generation's state; in the first, all. In an
  // elastic group they are the highest.
  std::vector<int> new_ranks() const;
  // The lowest rank that has the state, to broadcast it from. If none has, 0.
  int state_rank() const;
  // The last step that an earlier generation committed.
  std::optional<int64_t> committed_step() const;

  // True if a step was committed and no rank has its state any more. Works,
  // Commit(), Subgroup() and Reform() then fail with FAILED_PRECONDITION until
  // the program has loaded a checkpoint and says so with MarkRestored().
  bool state_lost() const;
  void MarkRestored() const;

  // Leaves this generation, failed or not, and waits for the next. In an
  // elastic group that has the survivors, in their order, and then newcomers;
  // the dead are not waited for. In any other, each rank keeps its number, and
  // a dead one must be replaced. It waits for a worker or a coordinator that is
  // down. After an error it can be called again. Not for subgroups.
  absl::StatusOr<Group> Reform(const ReformOptions& options = {}) const;

  // Votes on whether a step counts, and waits for the decision: yes if all
  // ranks voted success, and no if one did not or the generation ended first.
  // It first waits for the pending collectives of the group and its subgroups.
  // If any of their works has failed or was refused since the last vote, the
  // vote is no. If a rank has submitted a collective that another has not, the
  // generation ends. Steps must not go back, and one that was refused can be
  // tried again. It waits for a coordinator that is down, for the group's
  // timeout and the join's together. After an error the decision is unknown:
  // call it again, or Reform(), which counts this rank as new.
  absl::StatusOr<Decision> Commit(int64_t step, bool success = true) const;

  // How many newcomers wait for a place now. Ranks may get different answers.
  absl::StatusOr<int> Waiting() const;

  // Changes the timeout on all ranks, also for the works that are pending. It
  // reaches other workers through the coordinator.
  absl::Status SetTimeout(absl::Duration timeout) const;

  // Forms a group of these ranks, in this order. Only they call it, and it
  // waits for them. The subgroup keeps this group joined, ends when it fails,
  // and its errors name ranks by their numbers in the top group.
  absl::StatusOr<Group> Subgroup(const std::vector<int>& ranks,
                                 const SubgroupOptions& options = {}) const;

  // Combines the tensors of all ranks, which are alike, and writes the result
  // into each.
  Work AllReduce(Tensors tensors, const AllReduceOptions& options = {},
                 CallSite site = CallSite::Current()) const;
  // The same, but only one tensor of one rank is written.
  Work Reduce(Tensors tensors, const ReduceOptions& options = {},
              CallSite site = CallSite::Current()) const;
  // Combines input r of all ranks into the output of rank r. With several
  // outputs, each has its set of inputs in turn.
  Work ReduceScatter(Tensors outputs, Tensors inputs,
                     const AllReduceOptions& options = {},
                     CallSite site = CallSite::Current()) const;

  // Sums or averages. Result() has the indices, sorted and each once, and the
  // values.
  Work SparseAllReduce(const SparseTensor& tensor,
                       const AllReduceOptions& options = {},
                       CallSite site = CallSite::Current()) const;

  // Copies one tensor of one rank into all others, which are alike.
  Work Broadcast(Tensors tensors, const BroadcastOptions& options = {},
                 CallSite site = CallSite::Current()) const;

  // One work in place of an AllReduce() or a Broadcast() for each tensor, of
  // any dtypes and shapes.
  Work AllReduceCoalesced(Tensors tensors, const AllReduceOptions& options = {},
                          CallSite site = CallSite::Current()) const;
  Work BroadcastCoalesced(Tensors tensors, const RootOptions& options = {},
                          CallSite site = CallSite::Current()) const;

  // Writes the input of rank r into output r. With several inputs, each has its
  // set of outputs in turn.
  Work AllGather(Tensors outputs, Tensors inputs,
                 const CallOptions& options = {},
                 CallSite site = CallSite::Current()) const;

  // Writes the input of rank r into the root's output r. The other ranks
  // receive nothing, so all can pass the same arguments.
  Work Gather(Tensors outputs, const Tensor& input,
              const RootOptions& options = {},
              CallSite site = CallSite::Current()) const;

  // Writes the root's input r into the output of rank r. The other ranks send
  // nothing, so all can pass the same arguments.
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

  // A send completes when a receive has its data. Sends to one rank with one
  // tag arrive in order.
  Work Send(const Tensor& input, int destination_rank,
            const TransferOptions& options = {},
            CallSite site = CallSite::Current()) const;
  // The output must have the send's dtype and number of elements. The work's
  // source_rank() tells who sent.
  Work Recv(Tensors output, int source_rank = kAnySource,
            const TransferOptions& options = {},
            CallSite site = CallSite::Current()) const;

  // Calls any operator by its name: CallBoxed("topk", scores, {.arguments =
  // {{"k", 10}}}).
  Work CallBoxed(const std::string& op_name, Tensors inputs,
                 const BoxedOptions& options = {},
                 CallSite site = CallSite::Current()) const;

  // Ends the generation on every rank, with this one at fault. Does not wait.
  void Abort(const std::string& reason) const;
  // Leaves now, for all copies and subgroups. With works pending, that ends the
  // generation; with none, it fails only the other ranks' later works.
  void Leave() const;

 private:
  friend absl::StatusOr<Group> Join(const std::string&, const JoinOptions&);
  explicit Group(std::shared_ptr<Membership> membership)
      : membership_(std::move(membership)) {}

  std::shared_ptr<Membership> membership_;
};

// Claims a rank in the group `name`, and waits until all ranks are claimed. In
// an elastic group that is running, it waits until the group reforms and has
// room.
//   OUT_OF_RANGE       the group has finished, and had no need of this spare
//   ALREADY_EXISTS     another process holds the rank; names both
//   DEADLINE_EXCEEDED  names the ranks, the worker or the coordinator awaited
absl::StatusOr<Group> Join(const std::string& name,
                           const JoinOptions& options = {});

// The hook that averages a bucket over `group`.
BucketHook AverageHook(Group group);
// The same, but dense float32 buckets travel between workers as kFloat16 or
// kBFloat16.
BucketHook CompressHook(Group group, DType wire_dtype);

// A Bucketer with the AverageHook.
absl::StatusOr<std::unique_ptr<Bucketer>> MakeBucketer(
    const Group& group, const TensorList& parameters,
    const BucketOptions& options = {});

}  // namespace muster

#endif  // MUSTER_GROUP_H_
