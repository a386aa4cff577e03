#include <deque>
#include <random>

#include "tests/core/coordination/rig.h"

namespace muster {
namespace {

using M = StoreMachine;

class StoreMachineTest : public testing::Test, protected Rig {
 protected:
  template <typename Method>
  auto Do(Method method, const std::string& text) {
    return Call(state->store, method, text);
  }
  Answer<v1::WatchResponse> Next(const std::shared_ptr<KeyWatcher>& watcher) {
    return Start(state->store, &M::Watch, watcher);
  }
  static std::shared_ptr<KeyWatcher> Watcher(const std::string& text) {
    return std::make_shared<KeyWatcher>(
        Parse<v1::WatchRequest>("job: 'j' " + text));
  }
};

// Every write is sent twice, as after a lost reply, and restarts come anywhere.
TEST_F(StoreMachineTest, RandomHistoriesMatchAModelOfTcpStore) {
  std::mt19937 random(11);
  std::map<std::string, std::string> values;
  std::map<std::string, std::deque<std::string>> queues;
  for (int i = 0; i < 4000; ++i) {
    const auto pick = [&](const std::vector<std::string>& choices) {
      return choices[random() % choices.size()];
    };
    const std::string key = pick({"", "a", "a0", "b"});
    const std::string value = pick({"", "1", "x"});
    const std::string keyed = absl::StrCat("key: '", key, "' ");
    const auto write = [&](auto method, const std::string& more) {
      const std::string text =
          absl::StrCat(keyed, "request_id: '", i, "' ", more);
      std::ignore = Do(method, text);
      if (random() % 100 == 0) Restart();
      return Do(method, text);
    };
    const bool present = values.contains(key);
    switch (random() % 7) {
      case 0:
        ASSERT_OK(write(&M::Set, "value: '" + value + "'"));
        values[key] = value;
        break;
      case 1:
        if (present && values[key].size() > 12) break;
        ASSERT_OK(write(&M::Append, "value: '" + value + "'"));
        values[key] += value;
        break;
      case 2:
        if (present && (values[key].empty() ||
                        values[key].find('x') != std::string::npos)) {
          ASSERT_THAT(
              write(&M::Add, "amount: 3"),
              FailsWith(Code::kFailedPrecondition, "not a 64-bit integer"));
        } else {
          values[key] =
              std::to_string((present ? std::stoll(values[key]) : 0) + 3);
          ASSERT_EQ(std::to_string(write(&M::Add, "amount: 3")->value()),
                    values[key]);
        }
        break;
      case 3:
        if (present ? values[key] == value : value.empty()) values[key] = "7";
        ASSERT_EQ(
            write(&M::CompareSet, "expected: '" + value + "' desired: '7'")
                ->value(),
            values.contains(key) ? values[key] : value);
        break;
      case 4:
        ASSERT_EQ(write(&M::Delete, "")->deleted(), values.erase(key) == 1);
        break;
      case 5:
        ASSERT_OK(write(
            &M::QueuePush,
            "value: '" + queues[key].emplace_back(std::to_string(i)) + "'"));
        break;
      default:
        const auto popped = write(&M::QueuePop, "").get();
        ASSERT_EQ(popped.ok() ? popped->value() : "none",
                  queues[key].empty() ? "none" : queues[key].front());
        if (popped.ok()) queues[key].pop_front();
    }
    const auto got = Do(&M::Get, keyed + "timeout {}").get();
    ASSERT_EQ(got.ok() ? got->value() : "none",
              values.contains(key) ? values[key] : "none");
    ASSERT_EQ(Do(&M::Check, "keys: '" + key + "'")->present(),
              values.contains(key) || !queues[key].empty());
    ASSERT_EQ(Do(&M::QueueLength, keyed)->length(), std::ssize(queues[key]));
    ASSERT_EQ(Do(&M::Count, "")->count(), std::ssize(values));
  }
}

TEST_F(StoreMachineTest, AddWraps) {
  ASSERT_OK(Do(&M::Add, "key: 'n' amount: 9223372036854775807"));
  EXPECT_EQ(Do(&M::Add, "key: 'n' amount: 1")->value(), INT64_MIN);
}

TEST_F(StoreMachineTest, WaitReturnsWhenTheLastKeyIsThereByAnyKindOfWrite) {
  ASSERT_OK(Do(&M::Set, "key: 'b'"));
  const auto wait = Do(&M::Wait, "keys: ['a', 'b', 'c', 'd', 'e']");
  ASSERT_OK(Do(&M::Append, "key: 'c'"));
  ASSERT_OK(Do(&M::Add, "key: 'a' amount: -5"));
  ASSERT_OK(Do(&M::Delete, "key: 'b'"));
  ASSERT_OK(Do(&M::CompareSet, "key: 'd'"));
  ASSERT_OK(Do(&M::QueuePush, "key: 'e'"));
  EXPECT_TRUE(wait.waiting());
  ASSERT_OK(Do(&M::MultiSet, "entries { key: 'b' }"));
  EXPECT_OK(wait.get());
}

TEST_F(StoreMachineTest, NoWaiterIsLeftAfterATimeoutOrACancellation) {
  const auto late = Do(&M::Get, "key: 'k' timeout { seconds: 2 }");
  const auto cancelled = Do(&M::QueuePop, "key: 'k' block: true");
  Apply([&](Step& step) {
    state->store.waiting().Fail(last_call, absl::CancelledError(), step);
  });
  Pass(absl::Milliseconds(1999));
  EXPECT_TRUE(late.waiting());
  Pass(absl::Milliseconds(1));
  EXPECT_THAT(late.get(), FailsWith(Code::kDeadlineExceeded,
                                    "waited 2s in job \"j\" for key \"k\""));
  EXPECT_EQ(state->store.waiting().size(), 0);
  ASSERT_OK(Do(&M::QueuePush, "key: 'k'"));
  EXPECT_EQ(Do(&M::QueueLength, "key: 'k'")->length(), 1);
}

TEST_F(StoreMachineTest, PoppersAreServedInOrderAndARetryTakesNothingMore) {
  const auto first = Do(&M::QueuePop, "key: 'q' block: true request_id: 'a'");
  const auto retry = Do(&M::QueuePop, "key: 'q' block: true request_id: 'a'");
  const auto second = Do(&M::QueuePop, "key: 'q' block: true");
  ASSERT_OK(Do(&M::QueuePush, "key: 'q' value: '1'"));
  EXPECT_TRUE(second.waiting());
  ASSERT_OK(Do(&M::QueuePush, "key: 'q' value: '2'"));
  EXPECT_EQ(first.get()->value() + retry.get()->value() + second.get()->value(),
            "112");
}

TEST_F(StoreMachineTest, BarrierCountsARetryOnce) {
  const auto first = Do(&M::Barrier, "key: 'b' size: 2 request_id: 'a'");
  EXPECT_THAT(
      Do(&M::Barrier, "key: 'b' size: 2 request_id: 'a' timeout {}").get(),
      Says("1 of 2 arrived"));
  EXPECT_TRUE(first.waiting());
  EXPECT_OK(Do(&M::Barrier, "key: 'b' size: 2").get());
  EXPECT_OK(first.get());
  EXPECT_THAT(Do(&M::Add, "key: 'b' request_id: 'a'"), Says("used before"));
}

TEST_F(StoreMachineTest, BarrierCountsARetryOnceHoweverLongItHasWaited) {
  const std::string arrival =
      "key: 'b' size: 2 request_id: 'a' timeout { seconds: 7200 }";
  EXPECT_TRUE(Do(&M::Barrier, arrival).waiting());
  Pass(absl::Hours(1));
  ASSERT_OK(Do(&M::Set, "request_id: 'later'"));
  Restart();
  EXPECT_TRUE(Do(&M::Barrier, arrival).waiting());
}

TEST_F(StoreMachineTest, OldRepliesAreForgotten) {
  for (int i = 0; i < 10; ++i)
    ASSERT_OK(Do(&M::Set, absl::StrCat("request_id: '", i, "'")));
  Restart();
  Pass(absl::Minutes(11));
  ASSERT_OK(Do(&M::Set, "request_id: 'new'"));
  EXPECT_EQ(CountRows(RowKind::kReply), 1);
}

TEST_F(StoreMachineTest, LargeValueThatWakesManyTellsMostToTryAgain) {
  std::vector<Answer<v1::GetResponse>> gets;
  gets.reserve(10'000);
  for (int i = 0; i < 10'000; ++i) gets.push_back(Do(&M::Get, "key: 'k'"));
  ASSERT_OK(Do(&M::Set, "key: 'k' value: '" + std::string(8 << 20, 'x') + "'"));
  EXPECT_OK(gets.front().get());
  EXPECT_THAT(gets[40].get(), FailsWith(Code::kUnavailable, "large replies"));
}

TEST_F(StoreMachineTest, JobThatIsOutOfUseLeavesNoRow) {
  for (int i = 0; i < 5000; ++i) ASSERT_OK(Do(&M::Set, "key: 'k'"));
  ASSERT_OK(Do(&M::QueuePush, "key: 'q' request_id: 'id'"));
  EXPECT_EQ(CountRows(RowKind::kHistory), 4096);
  policy.keep_jobs = absl::Minutes(20);
  Restart();
  Pass(absl::Minutes(19));
  EXPECT_EQ(CountRows(RowKind::kValue), 1);
  Pass(absl::Minutes(2));
  EXPECT_EQ(rows.size(), CountRows(RowKind::kRevision));
}

TEST_F(StoreMachineTest,
       WatcherSeesEachKeyOnceThoughItChangesDuringTheListing) {
  const std::string large(700'000, 'v');
  for (const char* key : {"a", "b", "c", "d"})
    ASSERT_OK(
        Do(&M::Set, absl::StrCat("key: '", key, "' value: '", large, "'")));
  const auto watcher = Watcher("");
  std::string seen;
  const auto note = [&](const v1::WatchResponse& message) {
    for (const v1::KeyChange& change : message.changes())
      absl::StrAppend(&seen, change.key(), change.revision());
    seen += message.has_revision() ? "." : ",";
  };
  note(*Next(watcher).get());
  ASSERT_OK(Do(&M::Set, "key: 'c'"));
  note(*Next(watcher).get());
  note(*Next(watcher).get());
  EXPECT_EQ(seen, "a1b2,d4.c5.");
  EXPECT_TRUE(Next(watcher).waiting());
}

TEST_F(StoreMachineTest, WatcherThatFallsBehindIsToldSoButOneThatWaitsIsNot) {
  const auto watcher = Watcher("prefix: 'p' after_revision: 0");
  Answer<v1::WatchResponse> next = Next(watcher);
  int64_t told = 0;
  for (int i = 0; i < 5000; ++i) {
    ASSERT_OK(Do(&M::Set, "key: 'other'"));
    if (next.waiting()) continue;
    told = next.get()->revision();
    next = Next(watcher);
  }
  ASSERT_OK(Do(&M::Set, "key: 'p'"));
  EXPECT_EQ(next.get()->changes(0).revision(), 5001);
  Restart();
  EXPECT_THAT(Next(Watcher("after_revision: 1")).get(),
              FailsWith(Code::kOutOfRange, "revision 1"));
  EXPECT_EQ(Next(Watcher(absl::StrCat("prefix: 'p' after_revision: ", told)))
                .get()
                ->changes(0)
                .revision(),
            5001);
  EXPECT_TRUE(Next(Watcher("after_revision: 5001")).waiting());
}

TEST(KeySpaceTest, FullJobTakesNoMoreButCanShrink) {
  KeySpace keys({});
  WriteBatch writes;
  EXPECT_THAT(keys.Begin("j", {(int64_t{1} << 30) + 1}, writes),
              FailsWith(Code::kResourceExhausted, "more than 1 GiB"));
  EXPECT_THAT(writes, IsEmpty());
  EXPECT_OK(keys.Begin("j", {}, writes));
}

}  // namespace
}  // namespace muster
