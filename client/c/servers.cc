// Private servers, and the launcher.

#include <memory>

#include "client/c/boundary.h"
#include "client/cpp/common/launcher_note.h"
#include "client/cpp/common/launchers.h"
#include "client/cpp/common/private_servers.h"
#include "muster/muster.h"

// NOLINTNEXTLINE(readability-identifier-naming)
struct muster_servers {
  std::unique_ptr<muster::PrivateServers> hold;
  std::string worker = hold->settings().socket(0);
};

muster_error* muster_servers_start(const muster_servers_options* options,
                                   muster_servers** servers) {
  using muster::Text;
  return muster::Attempt([&]() -> absl::Status {
    MUSTER_ASSIGN_OR_RETURN(const muster_servers_options given,
                            muster::ReadSized(options));
    muster::PrivateServerOptions wanted = {
        .job = Text(given.job),
        .key = Text(given.key),
        .coordinator = Text(given.coordinator),
        .token = Text(given.token),
        .other_hosts = given.other_hosts != 0,
        .tls = {.server_name = Text(given.tls_server_name)}};
    if (!Text(given.worker_name).empty())
      wanted.worker_name = given.worker_name;
    MUSTER_ASSIGN_OR_RETURN(auto hold,
                            muster::PrivateServers::Start(std::move(wanted)));
    *servers = new muster_servers{std::move(hold)};
    return absl::OkStatus();
  });
}

const char* muster_servers_worker(const muster_servers* servers) {
  return servers->worker.c_str();
}

const char* muster_servers_coordinator(const muster_servers* servers) {
  return servers->hold->settings().coordinator.c_str();
}

const char* muster_servers_tls_server_name(const muster_servers* servers) {
  return servers->hold->settings().tls.server_name.c_str();
}

void muster_servers_free(muster_servers* servers) { delete servers; }

void muster_set_program_id(const char* id) {
  muster::SetProgramId(muster::Text(id));
}

void muster_forbid_restart() { muster::TellLauncherNotToRestart(); }
