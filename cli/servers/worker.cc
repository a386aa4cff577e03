#include <memory>
#include <string>

#include "cli/servers/serving.h"
#include "core/base/status.h"

namespace muster {

void AddWorkerCommand(Command muster) {
  struct Flags {
    std::string coordinators = kDefaultCoordinator;
    std::string listen = "127.0.0.1:0";
    WorkerFlags worker;
    ServerFlags server;
  };
  const auto flags = std::make_shared<Flags>();
  Command command = muster.Subcommand(
      "worker",
      "Run a worker, which runs the collectives of the ranks on this host");
  command
      .Add("--coordinator", flags->coordinators, "The coordinator's addresses")
      .As("HOST:PORT,...")
      .OrEnv("MUSTER_COORDINATOR");
  command
      .Add("--listen", flags->listen,
           "The worker's gRPC address; port 0 picks a free port")
      .As("HOST:PORT");
  flags->worker.AddTo(command);
  flags->server.AddTo(command);
  command.Footer(
      "Example, with MUSTER_TOKEN set:\n  muster worker --coordinator "
      "node-a:7400 --socket /run/muster.sock --peer-listen 0.0.0.0:7402");
  command.Run([flags]() -> absl::StatusOr<int> {
    ServerProcess process;
    MUSTER_RETURN_IF_ERROR(process.Prepare(flags->server));
    MUSTER_RETURN_IF_ERROR(process.MakeWorker(flags->worker, flags->listen,
                                              /*shares_port=*/false));
    MUSTER_RETURN_IF_ERROR(process.StartWorker(flags->coordinators));
    return process.Serve();
  });
}

}  // namespace muster
