#include "cli/command.h"
#include "core/base/process.h"
#include "grpc/support/log.h"

int main(int argc, char** argv) {
  // gRPC's errors reach the user as statuses; its own lines are for debugging.
  if (muster::GetEnv("GRPC_VERBOSITY").empty())
    gpr_set_log_function([](gpr_log_func_args*) {});
  const char* about =
      "Muster runs a cluster's collectives: the exact answer, or an error that "
      "names the rank at fault.";
  return muster::Command::Main(argc, argv, about, [](muster::Command muster) {
    for (const auto add : {muster::AddUpCommand, muster::AddCoordinatorCommand,
                           muster::AddWorkerCommand, muster::AddRunCommand,
                           muster::AddStatusCommand, muster::AddWhyCommand,
                           muster::AddWorksCommand, muster::AddTraceCommand,
                           muster::AddStoreCommand, muster::AddCallCommand,
                           muster::AddCheckCommand, muster::AddBenchCommand,
                           muster::AddTokenCommand}) {
      add(muster);
    }
  });
}
