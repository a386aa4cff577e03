// An operator that only this file knows, in a worker and a rank that it is
// linked into.

#include <list>
#include <stdexcept>
#include <thread>

#include "core/base/status.h"
#include "core/dispatch/dispatcher.h"
#include "muster/group.h"
#include "server/coordinator/coordinator.h"
#include "server/worker/worker.h"
#include "tests/support/matchers.h"
#include "tests/support/temp_folder.h"

namespace muster {
namespace {

enum Behaviour {
  kReverse,
  kThrow,
  kLeaveTheStack,
  kDropARank,
  kReturnNoMemory
};

absl::Status Reverse(const Operator& op, KeySet /*keys*/, Stack& stack) {
  const Operand& input = TensorsOf(stack, kInputs)[0][0];
  switch (ScalarOf(op, stack, 0)) {
    case kThrow:
      throw std::runtime_error("boom");
    case kLeaveTheStack:
      return absl::OkStatus();
    case kDropARank:
      TensorsOf(stack, kOutputs).clear();
      return ReturnOutputs(op, stack);
    case kReturnNoMemory:
      return ReturnToAll(op, stack, {{.count = 4, .shape = {4}}});
    default:
      break;
  }
  MUSTER_ASSIGN_OR_RETURN(
      const Operand output,
      ContextOf(stack).workspace.Allocate(input.dtype, input.shape));
  std::reverse_copy(input.data, input.data + input.bytes(), output.data);
  return ReturnToAll(op, stack, {output});
}

const Operator& reverse = Dispatcher::Global().Define({
    .name = "reverse",
    .form = Operator::kWhole,
    .tensors = {{"inputs", Access::kRead}, {"outputs", Access::kWrite}},
    .scalars = {{"behaviour", Operator::ScalarParameter::kInt}},
});
const auto kernel = Dispatcher::Global().Register(
    reverse.name, DispatchKey::kLocal, Reverse, "a test");

// A broadcast in which a bit flips on its way to rank 2.
absl::Status Garble(const Operator& op, KeySet /*keys*/, Stack& stack) {
  if (ContextOf(stack).layout.IsLocal(2))
    TensorsOf(stack, 0)[2][0].data[1] ^= std::byte{1};
  return ReturnOutputs(op, stack);
}

const Operator& garble =
    Dispatcher::Global().Define({.name = "garble",
                                 .tensors = {{"tensors", Access::kReadWrite}},
                                 .same_for_all = true});
const auto garble_kernel = Dispatcher::Global().Register(
    garble.name, DispatchKey::kLocal, Garble, "a test");

TEST(NewOperatorTest, VerifiedResultThatDiffersOnOneWorkerFailsOnAll) {
  const TempFolder folder;
  const HostPort any_port = {"127.0.0.1", 0};
  const auto coordinator = Coordinator::Start({any_port}).value();
  std::list<Worker> workers;
  std::list<std::jthread> ranks;
  for (int rank = 0; rank < 3; ++rank) {
    const std::string socket = folder / absl::StrCat(rank);
    ASSERT_OK(workers
                  .emplace_back(
                      WorkerOptions{.socket = socket, .peer_listen = any_port})
                  .Start({coordinator->options().listen}));
    ranks.emplace_back([=] {
      std::vector<uint8_t> bytes = {1, 2, 3};
      const Group group =
          Join("group", {.rank = rank,
                         .size = 3,
                         .job = "job",
                         .worker = socket,
                         .group_options = {.verify_results = true}})
              .value();
      EXPECT_THAT(
          group.CallBoxed("garble", Tensor::Of(bytes)),
          AllOf(FailsWith(Code::kDataLoss, "the ranks got different results"),
                Blames("rank 2")));
    });
  }
}

TEST(NewOperatorTest, BadKernelFailsItsWorkAndTheWorkerGoesOn) {
  const TempFolder folder;
  const HostPort any_port = {"127.0.0.1", 0};
  const auto coordinator = Coordinator::Start({any_port}).value();
  Worker worker({.socket = folder / "socket",
                 .listen = any_port,
                 .peer_listen = any_port});
  ASSERT_OK(worker.Start({coordinator->options().listen}));

  for (const std::string& address :
       {worker.options().socket, worker.options().listen->ToString()}) {
    const auto call = [&](Behaviour behaviour) {
      const std::vector<uint8_t> bytes = {1, 2, 3};
      const Group group =
          Join("group", {.rank = 0, .size = 1, .job = "job", .worker = address})
              .value();
      return group
          .CallBoxed("reverse", Tensor::Of(bytes),
                     {.arguments = {{"behaviour", behaviour}}})
          .Result();
    };
    EXPECT_THAT(call(kThrow),
                AllOf(FailsWith(Code::kInternal,
                                "reverse's local kernel (a test) threw: boom"),
                      Blames("rank 0")));
    EXPECT_THAT(
        call(kLeaveTheStack),
        FailsWith(Code::kInternal, "left a stack that does not fit reverse("));
    EXPECT_THAT(call(kDropARank),
                FailsWith(Code::kInternal, "left a stack that does not fit"));
    EXPECT_THAT(call(kReturnNoMemory),
                FailsWith(Code::kInternal, "returned a malformed tensor"));
    EXPECT_THAT(call(kReverse).value().at(0).values<uint8_t>(),
                ElementsAre(3, 2, 1));
  }
}

}  // namespace
}  // namespace muster
