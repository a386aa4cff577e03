#include <memory>

#include "cli/flags/command.h"
#include "cli/launch/launcher.h"

namespace muster {

void AddRunCommand(Command muster) {
  const auto options = std::make_shared<LaunchOptions>();
  Command command = muster.Subcommand(
      "run", "Run a job by starting a command once for each rank");
  command.Add("-n,--ranks", options->ranks, "The number of ranks")
      .Between(1, kMaxLaunchedRanks)
      .Required();
  command
      .Add("--workers", options->workers,
           "The number of private workers; each gets a block of consecutive "
           "ranks")
      .Between(1, kMaxLaunchedRanks);
  command
      .Add("--job", options->job,
           "The job's name; by default a unique name is generated")
      .As("NAME")
      .OrEnv("MUSTER_JOB");
  command
      .Add("--coordinator", options->coordinator,
           "A running coordinator, for a job that runs this command on several "
           "hosts")
      .As("HOST:PORT,...")
      .OrEnv("MUSTER_COORDINATOR");
  command.Add("--keep-going", options->keep_going,
              "When a rank fails, let the others finish");
  command
      .Add("--restarts", options->restarts,
           "Restart a failed rank, up to N times for the whole job; the other "
           "ranks keep running")
      .Between(0, 1'000'000);
  command
      .Add("--http", options->http,
           "Serve the private coordinator's dashboard at this address")
      .As("HOST:PORT");
  command.AddRest("COMMAND", options->command, "The program and its arguments")
      .Required();
  command.Footer(
      R"(Ranks attach to the worker in MUSTER_WORKER. If that is not set, this command starts
workers for the job, and also sets MUSTER_COORDINATOR. Without --coordinator, it starts
a private coordinator too. With it, the workers use the token in MUSTER_WORKER_TOKEN, or
else in MUSTER_TOKEN.

Each rank gets the variables MUSTER_WORKER, MUSTER_JOB, RANK, WORLD_SIZE, LOCAL_RANK,
LOCAL_WORLD_SIZE, MASTER_ADDR and MASTER_PORT. MUSTER_RESTARTS tells a rank how many
times it has been restarted.

Examples:
  muster run -n 4 --workers 2 -- ./train --epochs 3
  muster run -n 8 --restarts 100 --job train-7 --coordinator node-a:7400 -- python elastic.py)");
  command.Run([options] { return Launch(*options); });
}

}  // namespace muster
