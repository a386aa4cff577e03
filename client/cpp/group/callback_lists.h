#ifndef MUSTER_CLIENT_CPP_GROUP_CALLBACK_LISTS_H_
#define MUSTER_CLIENT_CPP_GROUP_CALLBACK_LISTS_H_

#include <array>
#include <memory>
#include <vector>

#include "client/cpp/group/join_state.h"
#include "muster/internal/callback_order.h"

namespace muster {

// The lists in which the callbacks of one group's works take their tickets.
// Transfers have a separate list, because a transfer may stay pending for a
// long time and would then delay the callbacks of collectives.
class CallbackLists {
 public:
  // For a top group.
  explicit CallbackLists(const JoinState& join_state);
  // For a subgroup.
  CallbackLists(const JoinState& join_state, const CallbackLists& parent);

  const std::shared_ptr<CallbackList>& For(bool transfer) const {
    return own_[transfer ? 1 : 0];
  }

  // Returns the list that orders a callback of `list` when the callback starts
  // a collective in this group. This is usually `list` itself. But if `list`
  // belongs to a subgroup that lacks some of this group's ranks, the callbacks
  // of those ranks come from other subgroups. The result is then the list that
  // all subgroups share.
  const std::shared_ptr<CallbackList>& Choose(
      const std::shared_ptr<CallbackList>& list) const;

 private:
  // The list for collectives, then the list for transfers.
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
