#include "server/worker/failures/failure_machine.h"
#include "server/worker/generation/assignment.h"
#include "tests/support/matchers.h"
#include "tests/support/parse.h"

namespace muster {
namespace {

using State = FailureMachine::State;
using wire::v1::PeerMessage;

// Worker 0 of three, each of which has one rank. Collective #5 is pending.
class FailureMachineTest : public testing::Test,
                           public FailureMachine::Delegate {
 protected:
  FailureMachine::Progress progress() const override { return progress_; }
  v1::GenerationStatus StatusAt(int64_t) const override {
    return Arrived(0).status();
  }
  void SendToPeer(int peer, const PeerMessage&) override {
    asked_.push_back(peer);
  }
  void Spread(const PeerMessage&) override { ++notices_; }
  bool TellCoordinator(v1::AttachRequest message) override {
    told_.push_back(std::move(message));
    return connected_;
  }
  void SetTimer(absl::Time time) override { timer_ = time; }
  void ReleaseRank(const FailureMachine::Departure&,
                   const v1::Fault&) override {
    progress_.deserted = true;
  }
  void FailTransfersWith(const std::vector<int>&, const v1::Fault&) override {}
  void ResumeCollectives() override { machine_.MayStartCollective(now_); }
  void AbortKernel() override { aborted_ = true; }
  void Disconnect(const PeerMessage& notice) override {
    last_notice_ = notice.notice();
  }
  void Close(const v1::Fault& fault, bool failed) override {
    fault_ = fault;
    failed_ = failed;
  }

  static PeerMessage Answer(int rank, const std::string& fields) {
    return Parse<PeerMessage>(
        absl::StrCat("status { generation_id: 'g' ranks { rank: ", rank, " ",
                     fields, " } }"));
  }
  static PeerMessage Arrived(
      int rank, const std::string& call = "digest: 'a' age { seconds: 9 }") {
    return Answer(
        rank, "submitted: 6 collective { sequence_number: 5 " + call + " }");
  }
  void Receive(int peer, const PeerMessage& message) {
    EXPECT_OK(machine_.OnPeerMessage(peer, message, now_));
  }
  void TimeOutWithRankTwoAbsent() {
    machine_.OnTimeout(absl::Seconds(9), now_);
    Receive(1, Arrived(1));
    Receive(2, Answer(2, "submitted: 5"));
  }
  void ExpectClosed(v1::Fault::Kind kind, const std::vector<int>& at_fault) {
    EXPECT_EQ(machine_.state(), State::kClosed);
    EXPECT_EQ(fault_.kind(), kind) << fault_.cause();
    EXPECT_THAT(fault_.at_fault(), testing::ElementsAreArray(at_fault));
  }

  const v1::Group group_ = Parse<v1::Group>(R"(generation {
      id: "g"
      members { rank: 0 peer: 0 process { pid: 10 } }
      members { rank: 1 peer: 1 process { pid: 11 } }
      members { rank: 2 peer: 2 process { pid: 12 } }
      peers { incarnation: "a" } peers { incarnation: "b" } peers { incarnation: "c" } })");
  const Layout layout_ = LayoutOf(group_.generation(), 0);
  const absl::Time now_ = absl::FromUnixSeconds(1000);
  const absl::Status reset_ =
      absl::UnavailableError("the connection was reset");
  RecentFailures recent_failures_;
  FailureMachine machine_{group_, layout_, recent_failures_, *this};

  FailureMachine::Progress progress_ = {.head = 5, .has_collectives = true};
  bool connected_ = true;
  std::vector<int> asked_;
  int notices_ = 0;
  std::vector<v1::AttachRequest> told_;
  absl::Time timer_;
  bool aborted_ = false;
  v1::Fault fault_;
  bool failed_ = false;
  PeerMessage::Notice last_notice_;
};

TEST_F(FailureMachineTest, MismatchBlamesTheMinorityOnceAllPeersHaveAnswered) {
  machine_.OnMismatch(now_);
  EXPECT_THAT(asked_, ElementsAre(1, 2));
  Receive(1, Arrived(1, "digest: 'b'"));
  EXPECT_EQ(machine_.state(), State::kQuerying);
  EXPECT_FALSE(machine_.MayStartCollective(now_));
  Receive(2, Arrived(2));
  ExpectClosed(v1::Fault::KIND_MISMATCH, {1});
  EXPECT_EQ(fault_.sequence_number(), 5);
  ASSERT_EQ(told_.size(), 1);
  EXPECT_THAT(told_[0].fault().fault().at_fault(), ElementsAre(1));
}

TEST_F(FailureMachineTest, ReorderedCallWithAnotherOriginIsAMismatch) {
  machine_.OnMismatch(now_);
  Receive(1, Arrived(1));
  Receive(2, Arrived(2, "digest: 'a' origin_id: 7 reordered: true"));
  ExpectClosed(v1::Fault::KIND_MISMATCH, {2});
  EXPECT_THAT(fault_.cause(), HasSubstr("order"));
}

TEST_F(FailureMachineTest, PeerThatIsSilentForASecondIsAtFault) {
  machine_.OnTimeout(absl::Seconds(9), now_);
  Receive(1, Arrived(1));
  EXPECT_EQ(timer_, now_ + absl::Seconds(1));
  machine_.OnTimer(timer_ - absl::Nanoseconds(1));
  EXPECT_EQ(machine_.state(), State::kQuerying);
  machine_.OnTimer(timer_);
  ExpectClosed(v1::Fault::KIND_TIMEOUT, {2});
}

TEST_F(FailureMachineTest, CoordinatorMayMoveTheBlameFromAnAbsentRank) {
  TimeOutWithRankTwoAbsent();
  EXPECT_EQ(machine_.state(), State::kAwaitingRootCause);
  ASSERT_EQ(told_.size(), 1);
  EXPECT_THAT(told_[0].overdue().fault().fault().at_fault(), ElementsAre(2));
  machine_.Fail(Parse<v1::Fault>("kind: KIND_TIMEOUT at_fault: 1"), now_);
  ExpectClosed(v1::Fault::KIND_TIMEOUT, {1});
}

TEST_F(FailureMachineTest, AbsentRankIsAtFaultIfTheCoordinatorDoesNotAnswer) {
  TimeOutWithRankTwoAbsent();
  EXPECT_EQ(timer_, now_ + absl::Seconds(1));
  machine_.OnTimer(timer_);
  ExpectClosed(v1::Fault::KIND_TIMEOUT, {2});
}

TEST_F(FailureMachineTest, DisconnectedCoordinatorIsNotWaitedFor) {
  connected_ = false;
  TimeOutWithRankTwoAbsent();
  EXPECT_EQ(timer_, now_);
}

TEST_F(FailureMachineTest, TimeoutWithAllRanksPresentBlamesTheLastToArrive) {
  machine_.OnTimeout(absl::Seconds(9), now_);
  Receive(1, Arrived(1, "digest: 'a' age { seconds: 1 }"));
  Receive(2, Arrived(2));
  ExpectClosed(v1::Fault::KIND_TIMEOUT, {1});
}

TEST_F(FailureMachineTest,
       ConnectionThatBreaksWhileIdleMattersOnlyForTheNextWork) {
  progress_.has_collectives = false;
  machine_.OnPeerLost(2, /*was_up=*/true, reset_, now_);
  EXPECT_EQ(machine_.state(), State::kSuspecting);
  EXPECT_THAT(asked_, IsEmpty());
  progress_.has_collectives = true;
  EXPECT_FALSE(machine_.MayStartCollective(now_));
  Receive(1, Arrived(1));
  machine_.OnPeerLost(2, /*was_up=*/false, reset_, now_);
  ExpectClosed(v1::Fault::KIND_DEAD, {2});
}

TEST_F(FailureMachineTest,
       BothEndsOfABrokenConnectionAreAtFaultIfBothAreAlive) {
  machine_.OnPeerLost(2, /*was_up=*/true, reset_, now_);
  Receive(1, Arrived(1));
  Receive(2, Arrived(2));
  ExpectClosed(v1::Fault::KIND_BROKEN, {0, 2});
}

TEST_F(FailureMachineTest, WorkerThatHasRunOutOfSocketsBlamesItself) {
  machine_.OnPeerLost(2, /*was_up=*/false, absl::ResourceExhaustedError(""),
                      now_);
  ExpectClosed(v1::Fault::KIND_BROKEN, {0});
}

TEST_F(FailureMachineTest, RanksAreReleasedOnlyAfterTheKernelHasReturned) {
  progress_.kernel_is_running = true;
  machine_.Fail(Parse<v1::Fault>("kind: KIND_ABORTED at_fault: 1"), now_);
  machine_.Fail(Parse<v1::Fault>("kind: KIND_DEAD at_fault: 2"), now_);
  EXPECT_EQ(machine_.state(), State::kEnding);
  EXPECT_TRUE(aborted_);
  EXPECT_EQ(notices_, 1);
  progress_.kernel_is_running = false;
  machine_.OnCollectiveEnded(absl::AbortedError(""), std::nullopt, now_);
  ExpectClosed(v1::Fault::KIND_ABORTED, {1});
}

TEST_F(FailureMachineTest, CollectivesBeforeADepartureStillRun) {
  Receive(1, Parse<PeerMessage>(
                 "notice { fault { kind: KIND_LEFT at_fault: 1 "
                 "sequence_number: 6 spares_earlier_works: true } }"));
  EXPECT_TRUE(machine_.MayStartCollective(now_));
  progress_.head = 6;
  EXPECT_FALSE(machine_.MayStartCollective(now_));
  ExpectClosed(v1::Fault::KIND_LEFT, {1});
  EXPECT_TRUE(failed_);
}

TEST_F(FailureMachineTest, LastRankThatLeavesWithNothingPendingIsNotAFailure) {
  progress_.has_collectives = false;
  machine_.OnDeparture(
      {0, v1::Fault::KIND_LEFT, "it left", /*has_pending_works=*/false, now_},
      now_);
  EXPECT_EQ(machine_.state(), State::kClosed);
  EXPECT_FALSE(failed_);
  EXPECT_THAT(told_, IsEmpty());
  EXPECT_TRUE(last_notice_.deserted());
}

TEST_F(FailureMachineTest, IdleWorkerThatStopsDoesNotSayThatItsRanksHaveLeft) {
  progress_.has_collectives = false;
  machine_.Drain(5, "the worker is stopping", now_);
  ExpectClosed(v1::Fault::KIND_DEAD, {0});
  EXPECT_FALSE(last_notice_.deserted());
  EXPECT_EQ(last_notice_.fault().cause(), "the worker is stopping");
}

TEST_F(FailureMachineTest,
       RankThatExitsAfterAnotherGroupsFailurePassesOnTheBlame) {
  recent_failures_.Note(group_, Parse<v1::Fault>("at_fault: 2"),
                        now_ - absl::Seconds(1));
  machine_.OnDeparture({0, v1::Fault::KIND_DEAD, "it died",
                        /*has_pending_works=*/true, now_ - absl::Seconds(2)},
                       now_);
  ExpectClosed(v1::Fault::KIND_DEAD, {2});
}

TEST_F(FailureMachineTest, PeerMayNotAnswerForTheRanksOfOthers) {
  machine_.OnMismatch(now_);
  for (const int rank : {-1, 2, 3})
    EXPECT_THAT(machine_.OnPeerMessage(1, Arrived(rank), now_),
                FailsWith(Code::kInvalidArgument, "not its own"));
  EXPECT_EQ(machine_.state(), State::kQuerying);
}

}  // namespace
}  // namespace muster
