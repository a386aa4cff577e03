// What expires when a job is out of use, and what stays.

#include <set>

#include "tests/server/coordinator/state/rig.h"

namespace muster {
namespace {

class JobKeeperTest : public testing::Test, protected Rig {
 protected:
  template <typename Method>
  auto Do(Method method, const std::string& text) {
    return Call(state->store, method, text);
  }

  void PassHours(int hours, const std::set<std::string>& called = {}) {
    for (int i = 0; i < 120 * hours; ++i) {
      now += absl::Seconds(30);
      Apply([&](Step& step) {
        state->Tick(step);
        state->jobs.Sweep(called, step);
      });
    }
  }

  // Returns the prefix of a meeting that has written keys.
  std::string Meet(const std::string& name) {
    const std::string member = absl::StrCat("group: 'meeting ", name,
                                            "' member_id: '", last_call, "' ");
    const auto joined = Call(state->rendezvous, &RendezvousMachine::JoinGroup,
                             member + "size: 1");
    EXPECT_OK(Call(state->rendezvous, &RendezvousMachine::LeaveGroup, member));
    const std::string prefix = joined.get()->group().generation().id() + "/";
    for (int i = 0; i < 300; ++i)
      EXPECT_OK(Do(&StoreMachine::Set, absl::StrCat("key: '", prefix, i, "'")));
    EXPECT_OK(Do(&StoreMachine::QueuePush, "key: '" + prefix + "queue'"));
    return prefix;
  }

  bool Has(const std::string& key) {
    return Do(&StoreMachine::Check, "keys: '" + key + "'")->present();
  }
};

TEST_F(JobKeeperTest, UsersKeysStayAndWhatMusterMadeGoes) {
  ASSERT_OK(Do(&StoreMachine::Set, "key: 'mine' request_id: 'id'"));
  ASSERT_OK(
      Do(&StoreMachine::Set, "key: '0123456789abcdef0123456789abcdef/mine'"));
  ASSERT_OK(Do(&StoreMachine::QueuePush, "key: 'queue'"));
  ASSERT_OK(Call(state->rendezvous, &RendezvousMachine::CreateGroup,
                 "group: 'declared' size: 2"));
  const std::string own_meeting = Meet("of the user");
  for (const char* name :
       {"init_process_group", "init_process_group", "torchrun"})
    Meet(name);
  Restart();
  PassHours(23);
  EXPECT_EQ(Do(&StoreMachine::Count, "")->count(), 1202);
  PassHours(2);
  Restart();
  EXPECT_EQ(Do(&StoreMachine::Count, "")->count(), 302);
  EXPECT_TRUE(Has("mine") && Has("queue") && Has(own_meeting + "queue"));
  EXPECT_EQ(CountRows(RowKind::kQueueItem), 2);
  EXPECT_EQ(CountRows(RowKind::kGroup), 1);
  EXPECT_EQ(CountRows(RowKind::kMeeting) + CountRows(RowKind::kReply), 0);
  EXPECT_EQ(CountRows(RowKind::kHistory), 1);
}

TEST_F(JobKeeperTest, RunThatCrashedKeepsItsCommittedStep) {
  const auto join = [&](const std::string& member) {
    return Call(state->rendezvous, &RendezvousMachine::JoinGroup,
                "group: 'train' size: 1 member_id: '" + member + "'")
        .get()
        ->group()
        .generation();
  };
  ASSERT_TRUE(Call(state->rendezvous, &RendezvousMachine::Commit,
                   "group: 'train' step: 7 success: true generation_id: '" +
                       join("first").id() + "'")
                  .get()
                  ->committed());
  ASSERT_OK(Call(state->rendezvous, &RendezvousMachine::LeaveGroup,
                 "group: 'train' member_id: 'first'"));
  PassHours(72);
  // It also stays when other groups need room.
  policy.job_groups = 2;
  Restart();
  for (const char* name : {"a", "b"}) {
    const std::string member =
        absl::StrCat("group: 'z", name, "' member_id: 'm' ");
    EXPECT_OK(Call(state->rendezvous, &RendezvousMachine::JoinGroup,
                   member + "size: 1")
                  .get());
    EXPECT_OK(Call(state->rendezvous, &RendezvousMachine::LeaveGroup, member));
  }
  EXPECT_EQ(join("second").committed_step(), 7);
}

TEST_F(JobKeeperTest, JobInUseKeepsOnlyItsLatestMeeting) {
  const std::string earlier = Meet("init_process_group");
  const std::string latest = Meet("init_process_group");
  PassHours(25, {"j"});
  EXPECT_FALSE(Has(earlier + "0"));
  EXPECT_TRUE(Has(latest + "0"));
}

TEST_F(JobKeeperTest, OnlyJobsWithGeneratedNamesGoWhole) {
  const std::set<std::string> chosen = {"run-1",        "run-2026122901",
                                        "torch-test",   "slurm-17",
                                        "slurm-logs.1", "demo"};
  std::set<std::string> names = {"run-0a1b2c3d4e", "torch-0123456789abcdef",
                                 "slurm-17.0", "slurm-17.",
                                 "prterun-host-4242@1"};
  names.insert(chosen.begin(), chosen.end());
  for (const std::string& name : names)
    Apply([&](Step& step) {
      ASSERT_OK(
          state->store.Set(Parse<v1::SetRequest>("job: '" + name + "'"), step));
    });
  PassHours(25);
  names.clear();
  for (const auto& [key, value] : rows) names.emplace(JobOfRow(key));
  names.erase("");
  EXPECT_EQ(names, chosen);
}

}  // namespace
}  // namespace muster
