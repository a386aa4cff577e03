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
  ReturnOutputs(op, stack);
  return absl::OkStatus();
}

class DispatcherTest : public testing::Test {
 protected:
  // A work of the first of `workers` workers, which have a rank each.
  AsyncWork& MakeWork(const Operator& op, int64_t elements, int workers = 1) {
    layout_ = {};
    for (int worker = 0; worker < workers; ++worker) {
      layout_.worker_of_rank.push_back(worker);
      layout_.ranks_of_worker.push_back({worker});
    }
    Call call = {&op, {{.dtype = DType::kInt8, .shape = {elements}}}, {1}, {0}};
    EXPECT_OK(call.Bind(0, workers));
    parts_[0] = std::make_unique<Submission>(
        std::move(call), CallContext().WithLabel("step", "3"), 0);
    return work_.emplace(setting_, 5, parts_);
  }

  absl::Status Execute(Kernel kernel) {
    const auto registration = Dispatcher::Global().Register(
        "probe", DispatchKey::kLocal, std::move(kernel), "a test");
    AsyncWork& work = MakeWork(probe, 0);
    work.Execute({});
    return work.result().status();
  }

  Layout layout_;
  ComputePool pool_{1};
  WorkSetting setting_{layout_, pool_};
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
  EXPECT_THAT(Execute([](auto&&...) { return absl::OkStatus(); }),
              FailsWith(Code::kInternal,
                        "does not fit probe(Team team, Tensor(rw)[] values, "
                        "int n) -> Tensor[]"));
}

TEST_F(DispatcherTest, AbortedWorkDoesNotRun) {
  AsyncWork& work = MakeWork(probe, 0);
  work.Abort();
  work.Execute({});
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
  Stack wrong = {static_cast<Team*>(nullptr), RankOperands(), ReduceOp::kSum};
  EXPECT_THAT(kernel->CallBoxed(probe, KeySet::Local(), wrong),
              Says("does not hold the arguments"));
  Stack right = {static_cast<Team*>(nullptr), RankOperands(), int64_t{1}};
  EXPECT_THAT(kernel->CallBoxed(*Dispatcher::Global().Find("barrier").value(),
                                KeySet::Local(), right),
              Says("is no kernel of barrier"));
  EXPECT_OK(kernel->CallBoxed(probe, KeySet::Local(), right));
}

TEST_F(DispatcherTest, SizeAndLayoutChooseTheChainOfKernels) {
  const Operator& all_reduce = *Dispatcher::Global().Find("allreduce").value();
  const auto chain = [&](int64_t bytes, int workers) {
    std::string names;
    for (KeySet keys = MakeWork(all_reduce, bytes, workers).keys();;
         keys = keys.Rest()) {
      const std::string debug =
          Dispatcher::Global().Choose(all_reduce, keys)->debug();
      names += debug.substr(0, debug.find('('));
      if (keys.highest() == DispatchKey::kLocal) return names;
    }
  };
  EXPECT_EQ(chain(8, 1), "allreduce's local kernel ");
  EXPECT_EQ(chain(8, 2), "the envelope fallback allreduce's local kernel ");
  EXPECT_EQ(chain(1 << 20, 2),
            "allreduce's gloo kernel allreduce's local kernel ");
  EXPECT_EQ(
      chain(25 << 20, 2),
      "the sliced fallback allreduce's gloo kernel allreduce's local kernel ");
}

}  // namespace
}  // namespace muster
