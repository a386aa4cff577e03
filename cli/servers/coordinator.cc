#include <memory>

#include "cli/servers/serving.h"
#include "core/base/status.h"

namespace muster {

void AddCoordinatorCommand(Command muster) {
  struct Flags {
    CoordinatorFlags coordinator;
    ServerFlags server;
  };
  const auto flags = std::make_shared<Flags>();
  Command command = muster.Subcommand("coordinator",
                                      "Run a coordinator, which serves the "
                                      "store, the rendezvous and the ledger");
  flags->coordinator.AddTo(command);
  flags->coordinator.etcd.AddTo(command);
  flags->server.AddTo(command);
  command.Footer(
      "Example:\n  muster coordinator --listen 127.0.0.1:7400 --data "
      "/var/lib/muster");
  command.Run([flags]() -> absl::StatusOr<int> {
    ServerProcess process;
    MUSTER_RETURN_IF_ERROR(process.Prepare(flags->server));
    MUSTER_RETURN_IF_ERROR(process.StartCoordinator(flags->coordinator));
    return process.Serve();
  });
}

}  // namespace muster
