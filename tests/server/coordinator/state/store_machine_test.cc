#include <deque>
#include <random>

#include "tests/server/coordinator/state/rig.h"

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
  Advance(absl::Milliseconds(1999));
  EXPECT_TRUE(late.waiting());
  Advance(absl::Milliseconds(1));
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
  Advance(absl::Hours(1));
  ASSERT_OK(Do(&M::Set, "request_id: 'later'"));
  Restart();
  EXPECT_TRUE(Do(&M::Barrier, arrival).waiting());
}

TEST_F(StoreMachineTest, OldRepliesAreForgotten) {
  for (int i = 0; i < 10; ++i)
    ASSERT_OK(Do(&M::Set, absl::StrCat("request_id: '", i, "'")));
  Restart();
  Advance(absl::Minutes(11));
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
  Advance(absl::Minutes(19));
  EXPECT_EQ(CountRows(RowKind::kValue), 1);
  Advance(absl::Minutes(2));
  for (const auto& [key, value] : rows) EXPECT_EQ(JobOfRow(key), "") << key;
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

TEST_F(StoreMachineTest, FullJobTakesNoMoreButCanShrink) {
  policy.job_bytes = 1024;
  Restart();
  const std::string value = "value: '" + std::string(600, 'x') + "'";
  ASSERT_OK(Do(&M::Set, "key: 'a' " + value));
  EXPECT_THAT(Do(&M::Set, "key: 'b' " + value),
              FailsWith(Code::kResourceExhausted, "more than 1 KiB"));
  EXPECT_EQ(CountRows(RowKind::kValue), 1);
  EXPECT_OK(Do(&M::Delete, "key: 'a'"));
}

// Retries.

TEST_F(StoreMachineTest, RetryAfterAnOutageOrAPauseGetsTheFirstReply) {
  for (const bool restarts : {true, false}) {
    const std::string add = absl::StrCat(
        "key: '", restarts, "' amount: 1 request_id: '", restarts, "' ");
    Advance(absl::Minutes(11));
    ASSERT_OK(Do(&M::Add, add));
    now += absl::Minutes(11);
    if (restarts) Restart();
    Advance(absl::Minutes(1));
    EXPECT_EQ(Do(&M::Add, add + "retry_age { seconds: 720 }")->value(), 1);
    // One whose first try never arrived takes effect.
    EXPECT_OK(Do(&M::Set, absl::StrCat("request_id: 'lost", restarts,
                                       "' retry_age { seconds: 720 }")));
  }
}

TEST_F(StoreMachineTest, RetryWhoseReplyHasExpiredIsRefusedAsUnknown) {
  ASSERT_OK(Do(&M::Add, "amount: 1 request_id: 'a'"));
  Advance(absl::Minutes(11));
  Restart();
  EXPECT_THAT(
      Do(&M::Add, "amount: 1 request_id: 'a' retry_age { seconds: 660 }"),
      FailsWith(Code::kUnknown, "outcome of this write is unknown"));
  EXPECT_EQ(Do(&M::Add, "amount: 1 request_id: 'b' retry_age { seconds: 9 }")
                ->value(),
            2);
}

TEST_F(StoreMachineTest, RetryWhoseReplyWasCrowdedOutIsRefusedAsUnknown) {
  ASSERT_OK(Do(&M::Add, "amount: 1 request_id: 'a'"));
  now += absl::Seconds(30);
  Step flood = {now};
  for (int i = 0; i < 262144; ++i)
    state->replies.Keep("j", std::to_string(i), v1::SetResponse(), flood);
  Apply([&](Step& step) {
    std::copy_if(flood.writes.begin(), flood.writes.end(),
                 std::back_inserter(step.writes), [](const RowChange& row) {
                   return row.key[0] != 'r' || !row.value.has_value();
                 });
  });
  Restart();
  const std::string retry = "request_id: 'a' retry_age { seconds: 30 }";
  EXPECT_THAT(Do(&M::Add, retry), FailsWith(Code::kUnknown, "is unknown"));
  Apply([&](Step& step) {
    EXPECT_OK(
        state->store.Add(Parse<v1::AddRequest>("job: 'other' " + retry), step));
  });
}

TEST_F(StoreMachineTest, RetriedPopMayWaitLongerThanRepliesAreKept) {
  const auto pop = Do(&M::QueuePop,
                      "block: true request_id: 'a' timeout { seconds: 7200 } "
                      "retry_age { seconds: 700 }");
  ASSERT_OK(Do(&M::QueuePush, "key: 'other' request_id: 'b'"));
  Advance(absl::Minutes(11));
  ASSERT_OK(Do(&M::QueuePush, "value: 'v'"));
  EXPECT_EQ(pop.get()->value(), "v");
}

// Returning a value.

TEST_F(StoreMachineTest, ReturnedValuesGoToTheFrontOnce) {
  for (const char* value : {"a", "b", "c"})
    ASSERT_OK(Do(&M::QueuePush, absl::StrCat("value: '", value, "'")));
  ASSERT_OK(Do(&M::QueuePop, "request_id: 'a'").get());
  ASSERT_OK(Do(&M::QueuePop, "request_id: 'b'").get());
  EXPECT_THAT(Do(&M::QueueReturn, "key: 'other' pop_request_id: 'a'"),
              Says("did not pop from queue"));
  for (const char* id : {"b", "a", "b", "a"}) {
    EXPECT_TRUE(Do(&M::QueueReturn, absl::StrCat("pop_request_id: '", id, "'"))
                    ->returned());
    Restart();
  }
  std::string values;
  while (Do(&M::QueueLength, "")->length() > 0)
    values += Do(&M::QueuePop, "").get()->value();
  EXPECT_EQ(values, "abc");
}

TEST_F(StoreMachineTest, PopThatIsReturnedBeforeItHasAValueNeverTakesOne) {
  const auto waiting = Do(&M::QueuePop, "block: true request_id: 'a'");
  EXPECT_FALSE(Do(&M::QueueReturn, "pop_request_id: 'a'")->returned());
  EXPECT_FALSE(waiting.waiting());
  EXPECT_FALSE(Do(&M::QueueReturn, "pop_request_id: 'late'")->returned());
  ASSERT_OK(Do(&M::QueuePush, ""));
  EXPECT_FALSE(Do(&M::QueuePop, "request_id: 'late'").get().ok());
  EXPECT_EQ(Do(&M::QueueLength, "")->length(), 1);
}

// Large values and large writes.

TEST_F(StoreMachineTest, AppendsToALargeValueAreMergedAndCanBeWatched) {
  std::string value(5000, 'v');
  ASSERT_OK(Do(&M::Set, "value: '" + value + "'"));
  for (int i = 0; i < 100; ++i) {
    ASSERT_OK(Do(&M::Append, absl::StrCat("value: '", i % 10, "'")));
    absl::StrAppend(&value, i % 10);
    if (i % 7 == 0) Restart();
  }
  EXPECT_LE(CountRows(RowKind::kAppended), 21);
  for (const bool is_replaced : {false, true}) {
    if (is_replaced) {
      ASSERT_OK(Do(&M::Set, "value: 'new'"));
    }
    Restart();
    const v1::WatchResponse news = *Next(Watcher("after_revision: 0")).get();
    ASSERT_EQ(news.changes_size(), is_replaced ? 102 : 101);
    for (int i = 0; i <= 100; ++i)
      EXPECT_TRUE(news.changes(i).value() == value.substr(0, 5000 + i)) << i;
  }
  EXPECT_EQ(CountRows(RowKind::kAppended), 0);
}

TEST_F(StoreMachineTest, WatcherIsToldOfAnAppendWhoseStartIsNoLongerStored) {
  ASSERT_OK(Do(&M::Set, "value: '" + std::string(5000, 'v') + "'"));
  Advance(absl::Minutes(11));
  ASSERT_OK(Do(&M::Append, "value: 'x'"));
  ASSERT_OK(Do(&M::Set, "value: 'new'"));
  for (int life = 0; life < 2; ++life) {
    Restart();
    EXPECT_THAT(Next(Watcher("after_revision: 1")).get(),
                FailsWith(Code::kOutOfRange, "revision 1"));
    EXPECT_OK(Next(Watcher("after_revision: 2")).get());
    Advance(absl::Seconds(1));
  }
}

// The store's keys and queues, and the changes that a watcher would get.
std::string Describe(const KeySpace::Job& job) {
  std::string text = absl::StrCat(job.bytes, " ", job.queued, "\n");
  for (const auto& [key, entry] : job.values)
    absl::StrAppend(&text, key, "=", entry.bytes(), "@", entry.revision, "\n");
  for (const auto& [key, change] : job.history)
    absl::StrAppend(&text, key, "@", change.revision, "\n");
  return text;
}

TEST_F(StoreMachineTest, CrashAfterAnyPartOfALargeChangeLeavesAllOrNothing) {
  const auto set_all = [&](int first, char fill) {
    return [=, this](Step& step) {
      auto request = Parse<v1::MultiSetRequest>("job: 'j'");
      for (int i = first; i < first + 30; ++i) {
        v1::KeyValue& entry = *request.add_entries();
        entry.set_key(std::to_string(i));
        entry.set_value(std::string(5000, fill));
      }
      ASSERT_OK(state->store.MultiSet(request, step));
    };
  };
  const std::function<void(Step&)> changes[] = {
      set_all(0, 'a'), set_all(10, 'b'), set_all(5, 'c'), [&](Step& step) {
        ASSERT_OK(state->jobs.DeleteJob(Parse<v1::DeleteJobRequest>("job: 'j'"),
                                        step));
      }};
  for (const auto& change : changes) {
    ASSERT_OK(Do(&M::Append, "key: '12' value: 'x'"));
    ASSERT_OK(Do(&M::QueuePush, ""));
    const std::string before = Describe(state->keys.job("j"));
    Step step = {now};
    change(step);
    const std::string after = Describe(state->keys.job("j"));
    std::stable_sort(step.writes.begin(), step.writes.end(),
                     [](auto& a, auto& b) { return a.stage < b.stage; });
    bool took_effect = false;
    for (auto row = step.writes.begin(); row != step.writes.end(); ++row) {
      Apply([&](Step& part) { part.writes = {*row}; });
      took_effect |= row->stage == Stage::kAtomic;
      if (row->stage == Stage::kAtomic && row + 1 != step.writes.end() &&
          row[1].stage == Stage::kAtomic)
        continue;
      Rig crashed;
      crashed.rows = rows;
      for (int life = 0; life < 2; ++life) {
        crashed.Restart();
        ASSERT_TRUE(Describe(crashed.state->keys.job("j")) ==
                    (took_effect ? after : before));
        crashed.Advance(absl::Seconds(1));
      }
      const KeySpace::Job& job = crashed.state->keys.job("j");
      ASSERT_EQ(crashed.CountRows(RowKind::kMark), 0);
      ASSERT_EQ(crashed.CountRows(RowKind::kValue) +
                    crashed.CountRows(RowKind::kOtherValue),
                job.values.size());
    }
  }
}

TEST_F(StoreMachineTest, WatcherOfADeletedJobIsTold) {
  ASSERT_OK(Do(&M::Set, "key: 'k'"));
  const auto news = Next(Watcher("after_revision: 1"));
  ASSERT_OK(Call(state->jobs, &JobKeeper::DeleteJob, ""));
  EXPECT_THAT(news.get(), FailsWith(Code::kOutOfRange, "revision 1"));
}

}  // namespace
}  // namespace muster
