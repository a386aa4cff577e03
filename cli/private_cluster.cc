#include "cli/private_cluster.h"

#include <fcntl.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <utility>

#include "cli/child.h"
#include "cli/private_jobs.h"
#include "core/base/process.h"
#include "core/base/secret.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/tls_files.h"

namespace muster {

absl::Status PrivateCluster::Start(const std::string& job, int workers,
                                   const std::string& http) {
  // These are for other servers, so neither its own nor the ranks may get them.
  for (const char* variable : kTlsVariables) unsetenv(variable);
  if (GetEnv("MUSTER_TOKEN").starts_with(kScopedTokenPrefix))
    unsetenv("MUSTER_TOKEN");

  // A socket's path is short, and TMPDIR may leave no room for one.
  std::string base = GetEnv("TMPDIR");
  if (!base.empty()) base = std::filesystem::absolute(base);
  std::string folder =
      (base.empty() || base.size() > sizeof(sockaddr_un::sun_path) - 40
           ? "/tmp"
           : base) +
      "/muster-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    return SystemError("cannot create ", Quoted(folder));
  folder_ = std::move(folder);

  std::vector<std::string> arguments = {"coordinator", "--listen",
                                        "127.0.0.1:0"};
  if (!http.empty()) arguments.insert(arguments.end(), {"--http", http});
  MUSTER_ASSIGN_OR_RETURN(
      const std::vector<std::string> lines,
      StartServer(0, std::move(arguments), http.empty() ? 1 : 2));
  coordinator_ = lines[0].substr(lines[0].rfind(' ') + 1);
  if (!http.empty()) std::cerr << absl::StrCat("muster: ", lines[1], "\n");
  for (int i = 0; i < workers; ++i) {
    sockets_.push_back(absl::StrCat(folder_, "/worker-", i, ".sock"));
    MUSTER_RETURN_IF_ERROR(StartWorker(i));
  }
  std::ofstream(absl::StrCat(folder_, "/", kSettingsFile))
      << absl::StrCat("MUSTER_JOB=", job, "\nMUSTER_COORDINATOR=", coordinator_,
                      "\nMUSTER_WORKER=", sockets_[0],
                      "\nMUSTER_TOKEN=", GetEnv("MUSTER_TOKEN"), "\n");
  return absl::OkStatus();
}

absl::Status PrivateCluster::StartWorker(int worker) {
  return StartServer(worker + 1, {"worker", "--coordinator", coordinator_,
                                  "--socket", sockets_[worker], "--name",
                                  absl::StrCat("worker-", worker)})
      .status();
}

void PrivateCluster::Tend() {
  for (const auto& [server, index] : std::map(servers_)) {
    if (waitpid(server, nullptr, WNOHANG) != server) continue;
    servers_.erase(server);
    if (index == 0) {
      std::cerr << "muster: the private coordinator has died\n";
      continue;
    }
    const absl::Status status = StartWorker(index - 1);
    std::cerr << absl::StrCat("muster: worker-", index - 1, " has died, and ",
                              status.ok() ? "runs again" : status.message(),
                              "\n");
  }
}

absl::StatusOr<std::vector<std::string>> PrivateCluster::StartServer(
    int index, std::vector<std::string> arguments, size_t count) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  const Fd output(ends[0]);
  // The ranks tell of their own failures.
  arguments.insert(arguments.end(), {"--log-level", "error"});
  arguments.insert(arguments.begin(), OwnPath());
  MUSTER_ASSIGN_OR_RETURN(const pid_t server,
                          StartChild(arguments, {}, SIGTERM, Fd(ends[1])));
  servers_[server] = index;
  std::vector<std::string> lines(1);
  for (char next; read(output.get(), &next, 1) == 1;) {
    if (next != '\n') {
      lines.back() += next;
    } else if (lines.size() == count) {
      return lines;
    } else {
      lines.emplace_back();
    }
  }
  servers_.erase(server);
  waitpid(server, nullptr, 0);
  return absl::UnavailableError(
      absl::StrCat("the private ", arguments[1], " did not start"));
}

PrivateCluster::~PrivateCluster() {
  // They hold nothing that outlives the job, and one may be frozen.
  for (const auto& [server, index] : servers_) kill(server, SIGKILL);
  for (const auto& [server, index] : servers_) waitpid(server, nullptr, 0);
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

}  // namespace muster
