#include "cli/private_cluster.h"

#include <fcntl.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "cli/child.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {

absl::Status PrivateCluster::Start(int workers) {
  // A socket's path is short, and TMPDIR may leave no room for one.
  const std::string base = GetEnv("TMPDIR");
  std::string folder =
      (base.empty() || base.size() > sizeof(sockaddr_un::sun_path) - 40
           ? "/tmp"
           : std::filesystem::absolute(base).string()) +
      "/muster-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    return SystemError("cannot create ", Quoted(folder));
  folder_ = std::move(folder);

  MUSTER_ASSIGN_OR_RETURN(
      const std::string line,
      StartServer({"coordinator", "--listen", "127.0.0.1:0"}));
  coordinator_ = line.substr(line.rfind(' ') + 1);
  for (int i = 0; i < workers; ++i) {
    const std::string name = absl::StrCat("worker-", i);
    sockets_.push_back(absl::StrCat(folder_, "/", name, ".sock"));
    MUSTER_RETURN_IF_ERROR(
        StartServer({"worker", "--coordinator", coordinator_, "--socket",
                     sockets_.back(), "--name", name})
            .status());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> PrivateCluster::StartServer(
    std::vector<std::string> arguments) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  const Fd output(ends[0]);
  // The ranks tell of their own failures.
  arguments.insert(arguments.end(), {"--log-level", "error"});
  arguments.insert(arguments.begin(), OwnPath());
  MUSTER_ASSIGN_OR_RETURN(const pid_t server,
                          StartChild(arguments, {}, SIGTERM, Fd(ends[1])));
  servers_.push_back(server);
  std::string line;
  for (char next; read(output.get(), &next, 1) == 1; line += next) {
    if (next == '\n') return line;
  }
  return absl::UnavailableError(
      absl::StrCat("the private ", arguments[1], " did not start"));
}

PrivateCluster::~PrivateCluster() {
  // They hold nothing that outlives the job, and one may be frozen.
  for (const pid_t server : servers_) kill(server, SIGKILL);
  for (const pid_t server : servers_) waitpid(server, nullptr, 0);
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

}  // namespace muster
