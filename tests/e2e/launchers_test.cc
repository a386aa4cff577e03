#include <list>

#include "core/base/process.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

// Runs the example with the variables of each rank, and returns the status.
std::string RunUnder(
    const std::function<Variables(const std::string&)>& variables_of) {
  const Cluster cluster;
  std::list<Process> ranks;
  for (const char* rank : {"0", "1"}) {
    Variables variables = variables_of(rank);
    variables["MUSTER_WORKER"] = cluster.socket(0);
    ranks.emplace_back(Arguments{"examples/hello"}, variables);
  }
  for (Process& rank : ranks) EXPECT_EQ(rank.Wait(), 0) << rank.err();
  return Execute(
             Muster({"status", "--json", "--coordinator", cluster.address()}))
      .out;
}

TEST(LaunchersTest, Slurm) {
  EXPECT_THAT(RunUnder([](const std::string& rank) -> Variables {
                return {{"SLURM_PROCID", rank},
                        {"SLURM_NTASKS", "2"},
                        {"SLURM_JOB_ID", "41"},
                        {"SLURM_STEP_ID", "3"}};
              }),
              HasSubstr(R"("job":"slurm-41.3")"));
}

TEST(LaunchersTest, TorchrunInsideSlurm) {
  EXPECT_THAT(RunUnder([](const std::string& rank) -> Variables {
                return {{"RANK", rank},
                        {"WORLD_SIZE", "2"},
                        {"TORCHELASTIC_RUN_ID", "run"},
                        {"SLURM_PROCID", "0"},
                        {"SLURM_NTASKS", "1"},
                        {"SLURM_JOB_ID", "41"}};
              }),
              HasSubstr(R"("job":"run")"));
}

TEST(LaunchersTest, IndexedJob) {
  EXPECT_THAT(RunUnder([](const std::string& rank) -> Variables {
                return {{"JOB_COMPLETION_INDEX", rank},
                        {"WORLD_SIZE", "2"},
                        {"MUSTER_JOB", "indexed"}};
              }),
              HasSubstr(R"("job":"indexed")"));
}

TEST(LaunchersTest, RealMpirunInsideSlurm) {
  const Cluster cluster;
  const Outcome outcome = Execute(
      {GetEnv("MPIRUN"), "--allow-run-as-root", "--oversubscribe", "-n", "3",
       "/usr/bin/env", "SLURM_PROCID=0", "SLURM_NTASKS=1", "examples/hello"},
      {{"MUSTER_WORKER", cluster.socket(0)}, {"HOME", testing::TempDir()}});
  EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
  EXPECT_THAT(
      Execute(Muster({"status", "--json", "--coordinator", cluster.address()}))
          .out,
      HasSubstr(R"("size":3)"));
}

}  // namespace
}  // namespace muster
