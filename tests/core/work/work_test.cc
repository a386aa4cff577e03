#include <pthread.h>

#include <set>
#include <stdexcept>
#include <thread>

#include "tests/support/matchers.h"

namespace muster {
namespace {

TEST(WorkTest, FromAFutureCompletesAsItDoes) {
  Promise<TensorList> promise;
  const Work work = Work::FromFuture(promise.future());
  EXPECT_THAT(work.Wait(absl::Milliseconds(1)),
              FailsWith(Code::kDeadlineExceeded, "still pending"));
  promise.Set(TensorList(2));
  EXPECT_EQ(work.Result()->size(), 2);
  EXPECT_EQ(work.source_rank(), std::nullopt);
}

TEST(WorkTest, FromAFutureCanBeAborted) {
  Promise<TensorList> promise;
  const Work work = Work::FromFuture(promise.future());
  work.Abort();
  promise.Set(TensorList());
  EXPECT_EQ(work.GetResultCodeFuture().Wait().value(), Code::kAborted);
}

TEST(FutureTest, DroppedPromiseOrThrowingCallbackGivesAnError) {
  const Future<int> dropped = Promise<int>().future();
  EXPECT_THAT(dropped.Wait(), FailsWith(Code::kCancelled, "dropped"));
  EXPECT_THAT(dropped
                  .Then([](const auto&) -> absl::StatusOr<int> {
                    throw std::runtime_error("boom");
                  })
                  .Wait(),
              FailsWith(Code::kInternal, "boom"));
}

TEST(FutureTest, CallbacksMayWaitForLaterCallbacks) {
  Promise<int> start;
  std::vector<Promise<int>> links(20);
  std::vector<Future<int>> ends;
  for (size_t i = 0; i < links.size(); ++i) {
    ends.push_back(
        start.future().Then([&, i](const absl::StatusOr<int>& first) {
          const absl::StatusOr<int> value =
              i + 1 == links.size() ? first : *links[i + 1].future().Wait() + 1;
          links[i].Set(value);
          return value;
        }));
  }
  start.Set(1);
  for (size_t i = 0; i < ends.size(); ++i)
    EXPECT_EQ(ends[i].Wait().value(), 20 - i);
}

TEST(FutureTest, ManyBlockedCallbacksShareABoundedNumberOfThreads) {
  Promise<int> start;
  Promise<int> go_on;
  std::vector<Future<std::thread::id>> ends;
  for (int i = 0; i < 2000; ++i) {
    ends.push_back(start.future().Then([&](const absl::StatusOr<int>&) {
      go_on.future().Wait().IgnoreError();
      return absl::StatusOr<std::thread::id>(std::this_thread::get_id());
    }));
  }
  start.Set(0);
  go_on.Set(0);
  std::set<std::thread::id> threads;
  for (const auto& end : ends) threads.insert(end.Wait().value());
  EXPECT_LE(threads.size(), 256);
}

TEST(FutureDeathTest, CallbackThatGetsNoThreadFailsItsFutureAndNotTheProcess) {
  const auto in_child = [] {
    // No thread can have a stack of this size, not even one of root.
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, size_t{1} << 60);
    pthread_setattr_default_np(&attributes);

    Promise<TensorList> promise;
    const auto pass_on = [](const absl::StatusOr<TensorList>& result) {
      return result;
    };
    const Work work =
        Work::FromFuture(promise.future().Then(pass_on).Then(pass_on));
    promise.Set(TensorList());
    _exit(absl::IsResourceExhausted(work.Wait()) ? 0 : 1);
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "");
}

TEST(CallContextTest, ScopesNestAndLimitsHold) {
  const ScopedCallContext outer(CallContext().WithLabel("a", "1"));
  {
    const ScopedCallContext inner(CallContext::Current().WithLabel("a", "2"));
    EXPECT_THAT(CallContext::Current().labels,
                ElementsAre(testing::Pair("a", "2")));
  }
  EXPECT_THAT(CallContext::Current().labels,
              ElementsAre(testing::Pair("a", "1")));
  EXPECT_THAT(CallContext().WithLabel("a", std::string(4096, 'x')).Check(),
              Says("4097 bytes"));
  EXPECT_THAT(CallContext{.trace_id = std::string(32, '0')}.Check(),
              Says("trace_id"));
}

}  // namespace
}  // namespace muster
