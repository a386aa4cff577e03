// send and recv. A worker matches them and moves their data itself, so they
// have no kernels.

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "core/ops/rules.h"

namespace muster {
namespace {

using Scalar = Operator::ScalarParameter;

const Operator& send = Dispatcher::Global().Define({
    .name = "send",
    .summary = "Hands one tensor to the first recv of the destination that has "
               "the same tag.",
    .form = Operator::kTransfer,
    .tensors = {{"inputs", Access::kRead}},
    .scalars = {{"destination_rank", Scalar::kRank, "to", Scalar::kRequired},
                {"tag", Scalar::kInt, "tag"}},
    .check = [](const Call& call, int /*rank*/,
                int /*size*/) { return CheckListSize(call, 0, 1); },
});

const Operator& recv = Dispatcher::Global().Define({
    .name = "recv",
    .summary = "Takes the first tensor that the source, or by default any "
               "rank, has sent with the same tag.",
    .form = Operator::kTransfer,
    .tensors = {{"outputs", Access::kWrite}},
    .scalars = {{"source_rank", Scalar::kRankOrAny, "from", kNone},
                {"tag", Scalar::kInt, "tag"}},
    .check =
        [](const Call& call, int /*rank*/, int /*size*/) {
          return call.operands.empty() ? absl::OkStatus()
                                       : CheckListSize(call, 0, 1);
        },
    .source_rank =
        [](const Call& call) { return static_cast<int>(call.scalars[0]); },
});

}  // namespace
}  // namespace muster
