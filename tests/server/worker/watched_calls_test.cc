#include "server/worker/watching/watched_calls.h"

#include <random>

#include "client/cpp/watch/call_log_writer.h"
#include "tests/support/matchers.h"
#include "tests/support/parse.h"

namespace muster {

namespace {

// Rank 0 of two, and the worker's view of it.
class WatchedCallsTest : public testing::Test {
 protected:
  WatchedCallsTest() {
    writer_.AddGroup(Parse<v1::WatchedGroup>(
        "name: 'WORLD' backend: 'gloo' rank_runs: [0, 1, 2]"));
    Attach();
  }

  void Attach() {
    calls_.emplace(WatchedCalls::Setting{"job", "worker", 0, 2, true},
                   CallLogReader::Open(writer_.fd()).value());
    calls_->SetSeat(Parse<v1::WatchedSeat>(
        "generation_id: 'g' report_interval { nanos: 100000000 }"));
  }
  uint64_t Begin(int64_t op, const char* signature = "call()") {
    return writer_.Begin({.op = op,
                          .signature = signature,
                          .peer = 1,
                          .file = "a.py",
                          .line = 7},
                         0, /*on_main_thread=*/true);
  }
  v1::RankStatus Status() {
    calls_->ReadCalls();
    return calls_->Describe({})[0].ranks(0);
  }

  CallLogWriter writer_ = CallLogWriter::Create().value();
  std::optional<WatchedCalls> calls_;
};

TEST_F(WatchedCallsTest, PendingCallOutlivesAFloodAndARestartOfTheWorker) {
  const uint64_t receive = Begin(MUSTER_WATCHED_RECV, "recv(from 1)");
  constexpr int kFlood = 3 * CallLog::kSlots;
  for (int i = 0; i < kFlood; ++i)
    writer_.End(Begin(MUSTER_WATCHED_BARRIER), false, -1);
  for (int worker = 0; worker < 2; ++worker) {
    Attach();
    const v1::RankStatus status = Status();
    EXPECT_EQ(status.submitted(), kFlood);
    ASSERT_EQ(status.transfers_size(), 1);
    EXPECT_EQ(status.transfers(0).signature(), "recv(from 1)");
    EXPECT_EQ(status.transfers(0).call_site(), "a.py:7");
    // The second worker does not report the calls that the first one has.
    EXPECT_EQ(calls_->TakeReports().at(0).totals_size(), 1 - worker);
  }
  writer_.End(receive, false, -1);
  EXPECT_THAT(Status().transfers(), IsEmpty());
}

TEST_F(WatchedCallsTest, WithdrawnCallLeavesNoDigestThoughTheWorkerHasSeenIt) {
  const uint64_t refused = Begin(MUSTER_WATCHED_ALLGATHER);
  EXPECT_TRUE(Status().has_collective());
  writer_.Withdraw(refused);
  const v1::RankStatus status = Status();
  EXPECT_FALSE(status.has_collective());
  EXPECT_EQ(status.submitted(), 0);
  EXPECT_THAT(calls_->TakeReports().at(0).watched().runs(0).digests(),
              IsEmpty());
}

TEST_F(WatchedCallsTest, RankThatScribblesOnItsLogCausesOnlyValidMessages) {
  std::mt19937_64 random(1);
  const auto scribble = [&](void* start, size_t size) {
    static_cast<uint8_t*>(start)[random() % size] =
        static_cast<uint8_t>(random());
  };
  CallLog& log = writer_.log();
  for (int round = 0; round < 300; ++round) {
    const uint64_t id =
        Begin(static_cast<int64_t>(random() % MUSTER_WATCHED_OTHER));
    if (random() % 2 == 0) writer_.End(id, random() % 2 == 0, -1);
    for (int i = 0; i < 8; ++i)
      scribble(&log.slots[1 + random() % (round + 1)], sizeof(CallLog::Slot));
    scribble(log.text, 64);
    if (round % 50 == 49) scribble(&log.group_count, 2);
    calls_->ReadCalls();
    if (round == 290) calls_->NoteExit(/*finished=*/false);
    // Parsing fails if a text is not UTF-8.
    for (const v1::Report& report : calls_->TakeReports())
      ASSERT_TRUE(v1::Report().ParseFromString(report.SerializeAsString()));
    for (const v1::GenerationStatus& status :
         calls_->Describe(Parse<v1::Dispute>("generation_id: 'g'")))
      ASSERT_TRUE(
          v1::GenerationStatus().ParseFromString(status.SerializeAsString()));
  }
}

}  // namespace

}  // namespace muster
