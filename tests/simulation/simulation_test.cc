// Drives the state machines of the coordinator and of the workers through
// seeded schedules of faults. The same seed gives the same run.

#include "tests/simulation/job.h"
#include "tests/simulation/store_client.h"
#include "tests/support/matchers.h"

namespace muster::simulation {
namespace {

constexpr int kSchedules = 10'000;

void Strike(World& world, Job& job) {
  // Some faults last longer than a lease, and some longer than the group's
  // timeout.
  const absl::Duration time = world.UpTo(world.Chance(70) ? 500 : 5000);
  switch (world.Pick(6)) {
    case 0:
      return job.KillRank(world.Pick(kProcesses), time);
    case 1:
      return job.KillWorker(world.Pick(kHosts), time);
    case 2:
      return job.BreakStream(world.Pick(kHosts));
    case 3:
      for (int host = 0; host < kHosts; ++host) {
        if (world.Chance(50)) world.CutOff(host, time);
      }
      return;
    default:
      return world.CrashCoordinator(time);
  }
}

// Returns what went wrong, or an empty string.
std::string Simulate(uint64_t seed, Bug bug) {
  World world(seed, bug);
  Job job(world);
  const StoreClient client(world, 0);
  world.SetStormy(true);
  for (int faults = 1 + world.Pick(8); faults > 0; --faults) {
    world.Run(world.UpTo(1500), [] { return false; });
    Strike(world, job);
  }
  world.SetStormy(false);
  const auto recovered = [&, steps = job.full_steps(),
                          rounds = client.rounds()] {
    return job.full_steps() >= steps + 3 && client.rounds() >= rounds + 2;
  };
  world.Require(world.Run(absl::Seconds(20), recovered),
                "there is progress once faults stop");
  return world.violation();
}

TEST(SimulationTest, NoScheduleOfFaultsBreaksAGuarantee) {
  for (int seed = 0; seed < kSchedules; ++seed)
    ASSERT_EQ(Simulate(seed, Bug::kNone), "") << "seed " << seed;
}

TEST(SimulationTest, PlantedBugsAreCaught) {
  for (const auto& [bug, violation] :
       {std::pair{Bug::kRepliesBeforeDurable, "nothing acknowledged is lost"},
        {Bug::kRepliesBeforeDurable, "one membership per generation"},
        {Bug::kLosesDecisions, "one answer per commit"},
        {Bug::kLosesReplies, "a call takes effect once"},
        {Bug::kLosesGroups, "one membership per generation"},
        {Bug::kStaysDown, "there is progress once faults stop"}}) {
    int seed = 0;
    while (seed < kSchedules && Simulate(seed, bug) != violation) ++seed;
    EXPECT_LT(seed, kSchedules) << violation;
  }
}

}  // namespace
}  // namespace muster::simulation
