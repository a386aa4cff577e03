#include "core/dispatch/dispatcher.h"

#include <stdexcept>

#include "core/dispatch/async_work.h"
#include "tests/support/matchers.h"

namespace muster {
namespace {

const Operator& probe = Dispatcher::Global().Define(
    {.name = "probe",
     .tensors = {{"values", Access::kReadWrite}},
     .scalars = {{"n", Operator::ScalarParameter::kInt}}});

absl::Status Succeed(const Operator& op, KeySet /*keys*/, Stack& stack) {
  return ReturnOutputs(op, stack);
}

class DispatcherTest : public testing::Test {
 protected:
  AsyncWork& MakeWork() {
    Call call = {&probe, {{.dtype = DType::kInt8, .shape = {0}}}, {1}, {0}};
    EXPECT_OK(call.Bind(0, 1));
    parts_[0] = std::make_unique<Submission>(
        std::move(call), CallContext().WithLabel("step", "3"), 0);
    EXPECT_OK(work_.emplace(setting_, 5, parts_).Plan({}));
    return *work_;
  }

  absl::Status Execute(Kernel kernel) {
    const auto registration = Dispatcher::Global().Register(
        "probe", DispatchKey::kLocal, std::move(kernel), "a test");
    AsyncWork& work = MakeWork();
    work.Execute();
    return work.result().status();
  }

  Layout layout_ = {{0}, {{0}}};
  ComputePool pool_{1};
  WorkSetting setting_{layout_, pool_, MemoryBudget(0)};
  std::unique_ptr<Submission> parts_[1];
  std::optional<AsyncWork> work_;
};

TEST_F(DispatcherTest, KernelRunsUnderTheCallsContextAndCompletesTheWork) {
  EXPECT_OK(Execute([](const Operator& op, KeySet keys, Stack& stack) {
    EXPECT_THAT(CallContext::Current().labels,
                ElementsAre(testing::Pair("step", "3")));
    return Succeed(op, keys, stack);
  }));
  EXPECT_THAT(CallContext::Current().labels, IsEmpty());
  EXPECT_TRUE(work_->completed());
  EXPECT_EQ(work_->identity().sequence_number, 5);
  EXPECT_OK(work_->GetFuture().Wait());
}

TEST_F(DispatcherTest, ExceptionOrWrongStackFailsTheWork) {
  EXPECT_THAT(
      Execute(
          [](auto&&...) -> absl::Status { throw std::runtime_error("boom"); }),
      FailsWith(Code::kInternal, "probe's local kernel (a test) threw: boom"));
  EXPECT_THAT(Execute([](auto&&...) -> absl::Status { throw 7; }),
              FailsWith(Code::kInternal, "threw"));
  EXPECT_THAT(
      Execute([](auto&&...) { return absl::OkStatus(); }),
      FailsWith(
          Code::kInternal,
          "does not fit probe(KernelContext context, Tensor(rw)[] values, "
          "int n) -> Tensor[]"));
}

TEST_F(DispatcherTest, AbortedWorkDoesNotRun) {
  AsyncWork& work = MakeWork();
  work.Abort();
  work.Execute();
  EXPECT_THAT(work.result(), FailsWith(Code::kAborted, "aborted"));
}

TEST_F(DispatcherTest, KernelOutlivesItsRegistrationAndChecksItsArguments) {
  std::optional<SafeKernelFunction> kernel;
  {
    const auto registration = Dispatcher::Global().Register(
        "probe", DispatchKey::kLocal, Succeed, "a test");
    kernel = Dispatcher::Global().Choose(probe, KeySet::Local()).value();
  }
  EXPECT_THAT(Dispatcher::Global().Choose(probe, KeySet::Local()),
              FailsWith(Code::kUnimplemented, "probe has no local kernel"));
  EXPECT_EQ(kernel->op(), &probe);
  Stack wrong = {static_cast<KernelContext*>(nullptr), RankOperands(),
                 ReduceOp::kSum};
  EXPECT_THAT(kernel->CallBoxed(probe, KeySet::Local(), wrong),
              Says("does not hold the arguments"));
  Stack right = {static_cast<KernelContext*>(nullptr), RankOperands(),
                 int64_t{1}};
  EXPECT_THAT(kernel->CallBoxed(*Dispatcher::Global().Find("barrier").value(),
                                KeySet::Local(), right),
              Says("is not a kernel of barrier"));
  EXPECT_OK(kernel->CallBoxed(probe, KeySet::Local(), right));
}

}  // namespace
}  // namespace muster
