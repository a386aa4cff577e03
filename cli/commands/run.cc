#include <memory>

#include "cli/flags/command.h"
#include "cli/launch/launcher.h"

namespace muster {

void AddRunCommand(Command muster) {
  const auto options = std::make_shared<LaunchOptions>();
  Command command =
      muster.Subcommand("run", "Run a command as each rank of a job");
  command.Add("-n,--ranks", options->ranks, "How many ranks")
      .Between(1, kMaxLaunchedRanks)
      .Required();
  command
      .Add("--workers", options->workers,
           "How many private workers to deal them to, in blocks")
      .Between(1, kMaxLaunchedRanks);
  command.Add("--job", options->job, "The job's name; by default a unique one")
      .As("NAME")
      .OrEnv("MUSTER_JOB");
  command.Add("--keep-going", options->keep_going,
              "When a rank fails, let the others finish");
  command
      .Add("--restarts", options->restarts,
           "Start a rank that fails again, so many times in all; the others "
           "run on")
      .Between(0, 1'000'000);
  command
      .Add("--http", options->http,
           "Serve the private coordinator's dashboard here")
      .As("HOST:PORT");
  command.AddRest("COMMAND", options->command, "The program and its arguments")
      .Required();
  command.Footer(
      R"(Ranks attach to the worker in MUSTER_WORKER. Without one, a private coordinator and
workers live as long as the job, and MUSTER_COORDINATOR is set too. Each rank gets
MUSTER_WORKER, MUSTER_JOB, RANK, WORLD_SIZE, LOCAL_RANK, LOCAL_WORLD_SIZE, MASTER_ADDR,
MASTER_PORT, and in MUSTER_RESTARTS how often it has been restarted.

Example:
  muster run -n 4 --workers 2 -- ./train --epochs 3)");
  command.Run([options] { return Launch(*options); });
}

}  // namespace muster
