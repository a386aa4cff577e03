#include <memory>

#include "cli/servers/serving.h"
#include "core/base/status.h"

namespace muster {

void AddUpCommand(Command muster) {
  struct Flags {
    CoordinatorFlags coordinator;
    WorkerFlags worker;
    ServerFlags server;
  };
  const auto flags = std::make_shared<Flags>();
  Command command = muster.Subcommand(
      "up", "Run a coordinator and a worker in one process, on one gRPC port");
  flags->coordinator.AddTo(command);
  flags->worker.AddTo(command);
  flags->server.AddTo(command);
  command.Footer(
      "Example:\n  muster up --socket /tmp/muster.sock &\n  "
      "MUSTER_WORKER=/tmp/muster.sock muster run -n 4 -- ./train");
  command.Run([flags]() -> absl::StatusOr<int> {
    ServerProcess process;
    MUSTER_RETURN_IF_ERROR(process.Prepare(flags->server));
    MUSTER_RETURN_IF_ERROR(process.MakeWorker(
        flags->worker, flags->coordinator.listen, /*shares_port=*/true));
    MUSTER_RETURN_IF_ERROR(process.StartCoordinator(flags->coordinator));
    MUSTER_RETURN_IF_ERROR(
        process.StartWorker(process.coordinator().options().listen.ToString()));

    return process.Serve();
  });
}

}  // namespace muster
