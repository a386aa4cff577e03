#ifndef MUSTER_CLIENT_CPP_GROUP_CALLBACK_LISTS_H_
#define MUSTER_CLIENT_CPP_GROUP_CALLBACK_LISTS_H_

#include <array>
#include <memory>
#include <vector>

#include "client/cpp/group/join_state.h"
#include "muster/internal/callback_order.h"

namespace muster {

// The lists in which the callbacks of one group's works take their tickets.
// Transfers have their own, because one may stay pending for long, and would
// then hold up the callbacks of collectives.
class CallbackLists {
 public:
  // For a top group.
  explicit CallbackLists(const JoinState& join_state);
  // For a subgroup.
  CallbackLists(const JoinState& join_state, const CallbackLists& parent);

  const std::shared_ptr<CallbackList>& For(bool transfer) const {
    return own_[transfer ? 1 : 0];
  }

  // The list that orders a callback of `list` when it starts a collective in
  // this group. If that callback's subgroup lacks some of this group's ranks,
  // their callbacks come from other subgroups, and so the list is that of all
  // subgroups.
  const std::shared_ptr<CallbackList>& Choose(
      const std::shared_ptr<CallbackList>& list) const;

 private:
  // For collectives, and for transfers.
  using Pair = std::array<std::shared_ptr<CallbackList>, 2>;

  static Pair MakePair(CallbackList::Source source, const Pair& all_subgroups);

  Pair own_;
  Pair all_subgroups_;
  // For a subgroup, each rank's number in the top group.
  std::vector<int> top_ranks_;
  int size_;
};

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_GROUP_CALLBACK_LISTS_H_
