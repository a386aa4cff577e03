// A hold is a connection to the supervisor's socket, whose name is derived from
// the user and the key. The first process that listens on that name starts the
// supervisor, and passes it the listening socket as its standard input.

#include "client/cpp/common/private_servers.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/cpp/common/environment.h"
#include "core/base/clock.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/tls_context.h"
#include "core/shm/packet_socket.h"
#include "muster/wire/v1/private_servers.pb.h"
#include "xxhash.h"

namespace muster {
namespace {

constexpr absl::Duration kStartTime = absl::Minutes(2);
constexpr absl::Duration kEndTime = absl::Seconds(5);

std::string SupervisorPrefix() {
  return absl::StrCat("@muster/", geteuid(), "/supervisor-");
}

// Returns false at the deadline.
bool AwaitReadable(const Fd& socket, absl::Time deadline) {
  pollfd readable = {socket.get(), POLLIN};
  while (poll(&readable, 1, PollTimeout(deadline)) <= 0) {
    if (Now() >= deadline) return false;
  }
  return true;
}

// UNAVAILABLE means that the supervisor was shutting down.
absl::StatusOr<PrivateServers::Settings> ReadSettings(const Fd& socket,
                                                      absl::Time deadline) {
  if (const uid_t owner = PeerOf(socket).uid; owner != geteuid())
    return absl::PermissionDeniedError(
        absl::StrCat("user ", owner,
                     " has taken the name of this job's private servers; "
                     "choose another name for the job"));
  if (!AwaitReadable(socket, deadline))
    return absl::DeadlineExceededError(
        "the supervisor of the private servers does not answer");
  wire::v1::PrivateServers packet;
  Fd unused;
  MUSTER_RETURN_IF_ERROR(ReceivePacket(socket, packet, unused).status());
  if (!packet.error().empty())
    return absl::FailedPreconditionError(packet.error());
  return PrivateServers::Settings{packet.job(),
                                  packet.coordinator(),
                                  packet.socket_prefix(),
                                  packet.token(),
                                  {packet.tls_ca(), packet.tls_cert(),
                                   packet.tls_key(), packet.tls_server_name()},
                                  packet.log(),
                                  packet.dashboard()};
}

// The wheel has the library in lib/ and the command in bin/.
std::string InstalledProgram() {
  Dl_info library = {};
  dladdr(reinterpret_cast<void*>(&InstalledProgram), &library);
  const std::filesystem::path beside =
      std::filesystem::path(library.dli_fname).parent_path() / "../bin/muster";
  return beside.is_absolute() && access(beside.c_str(), X_OK) == 0
             ? beside.string()
             : "muster";
}

// The servers present the job's own certificate. The certificate does not
// contain their addresses, so clients are told to expect one of the names that
// it does contain.
absl::Status PrepareTls(PrivateServerOptions& options) {
  TlsFiles& tls = options.tls;
  MUSTER_ASSIGN_OR_RETURN(tls, TlsOrEnv(tls));
  if (!tls.on()) return absl::OkStatus();
  if (tls.cert.empty())
    return Invalid(
        "MUSTER_TLS_CA is set, so the job's private servers must use TLS, "
        "but they have no "
        "certificate; set MUSTER_TLS_CERT and MUSTER_TLS_KEY too, or unset "
        "MUSTER_TLS_CA");
  for (std::string* path : {&tls.ca, &tls.cert, &tls.key})
    *path = std::filesystem::absolute(*path);
  if (!options.coordinator.empty()) return absl::OkStatus();
  MUSTER_ASSIGN_OR_RETURN(const auto context, TlsContext::Load(tls));
  tls.server_name = context->AnyOwnName();
  return absl::OkStatus();
}

std::vector<std::string> CommandOf(const PrivateServerOptions& options) {
  std::vector<std::string> words = {
      options.program.empty() ? InstalledProgram() : options.program,
      "private-servers", "--job=" + options.job,
      absl::StrCat("--workers=", options.workers),
      "--worker-name=" + options.worker_name};
  if (!options.coordinator.empty())
    words.push_back("--coordinator=" + options.coordinator);
  if (!options.http.empty()) words.push_back("--http=" + options.http);
  if (options.other_hosts) words.emplace_back("--other-hosts");
  return words;
}

// The caller's own MUSTER_* variables are not passed on, because they configure
// a client and refer to other servers.
std::vector<std::string> EnvironmentOf(const PrivateServerOptions& options) {
  std::vector<std::string> variables = {
      "MUSTER_TOKEN=" + options.token, "MUSTER_TLS_CA=" + options.tls.ca,
      "MUSTER_TLS_CERT=" + options.tls.cert,
      "MUSTER_TLS_KEY=" + options.tls.key,
      "MUSTER_TLS_SERVER_NAME=" + options.tls.server_name};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("MUSTER_"))
      variables.emplace_back(*variable);
  }
  return variables;
}

std::vector<char*> PointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

absl::Status SpawnSupervisor(const PrivateServerOptions& options,
                             const Fd& listener) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, listener.get(), STDIN_FILENO);
  // Whoever reads the job's output must not have to wait for the servers.
  for (const int output : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&files, output, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  // The supervisor gets its own process group, and starts with all signals
  // blocked until it is ready.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigmask(&attributes, &all);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

  std::vector<std::string> command = CommandOf(options);
  std::vector<std::string> variables = EnvironmentOf(options);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, command[0].c_str(), &files, &attributes,
                   PointersTo(command).data(), PointersTo(variables).data());
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  const std::string failure = absl::StrCat(
      "cannot start private servers: put the `muster` command of this release "
      "on the PATH, or "
      "set MUSTER_WORKER to a running worker. Running ",
      Quoted(command[0]), " failed");
  if (error != 0) return absl::ErrnoToStatus(error, failure);
  // The child forks the supervisor, and exits at once.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0 ? absl::OkStatus()
                     : absl::FailedPreconditionError(failure);
}

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateServers>> PrivateServers::Start(
    PrivateServerOptions options) {
  MUSTER_RETURN_IF_ERROR(CheckName("job", options.job));
  MUSTER_RETURN_IF_ERROR(PrepareTls(options));
  const std::string& key = options.key.empty() ? options.job : options.key;
  const XXH128_hash_t digest = XXH3_128bits(key.data(), key.size());
  const std::string name = absl::StrCat(
      SupervisorPrefix(), absl::Hex(digest.high64), absl::Hex(digest.low64));

  const absl::Time deadline = Now() + kStartTime;
  while (true) {
    auto listener = ParentOnlySocket::Open([&] {
      absl::StatusOr<Fd> fd = ListenForRanks(name);
      return fd.ok() || errno != EADDRINUSE ? std::move(fd) : Fd();
    });
    MUSTER_RETURN_IF_ERROR(listener.status());
    const bool is_first = (*listener)->fd().valid();
    // Connect before starting the supervisor, because it exits when it has no
    // connections.
    auto socket = ParentOnlySocket::Open([&] { return ConnectToWorker(name); });
    if (is_first) {
      MUSTER_RETURN_IF_ERROR(socket.status());
      MUSTER_RETURN_IF_ERROR(SpawnSupervisor(options, (*listener)->fd()));
      listener->reset();
    }
    absl::StatusOr<Settings> settings =
        socket.ok() ? ReadSettings((*socket)->fd(), deadline) : socket.status();
    if (settings.ok())
      return std::unique_ptr<PrivateServers>(
          new PrivateServers(*std::move(socket), *std::move(settings)));
    if (!absl::IsUnavailable(settings.status())) return settings.status();
    if (is_first || Now() >= deadline)
      return absl::FailedPreconditionError(
          "the supervisor of the private servers exited during startup");
    absl::SleepFor(absl::Milliseconds(5));
  }
}

absl::StatusOr<PrivateServers::Settings> PrivateServers::Find(
    const std::string& job) {
  std::set<std::string> names;
  std::ifstream sockets("/proc/net/unix");
  const std::string prefix = SupervisorPrefix();
  for (std::string word; sockets >> word;) {
    if (word.starts_with(prefix)) names.insert(word);
  }
  std::map<std::string, Settings> jobs;
  for (const std::string& name : names) {
    const absl::StatusOr<Fd> socket = ConnectToWorker(name);
    const absl::StatusOr<Settings> settings =
        socket.ok() ? ReadSettings(*socket, Now() + absl::Seconds(2))
                    : socket.status();
    if (settings.ok() && (job.empty() || job == settings->job))
      jobs[settings->job] = *settings;
  }
  if (jobs.size() == 1) return jobs.begin()->second;
  if (jobs.empty())
    return absl::NotFoundError(
        absl::StrCat("no job ", job.empty() ? "" : Quoted(job) + " ",
                     "of this user runs on this host with private servers; "
                     "private servers stop when their job ends, and "
                     "PyTorch starts them only once all ranks have called "
                     "init_process_group"));
  return Invalid(
      "several jobs are running on this host; specify one of them: ",
      absl::StrJoin(jobs, ", ", [](std::string* out, const auto& entry) {
        out->append(Quoted(entry.first));
      }));
}

void PrivateServers::ReleaseAndWait() const {
  shutdown(socket_->fd().get(), SHUT_WR);
  // The supervisor sends nothing more, so the socket becomes readable only when
  // the supervisor closes it.
  AwaitReadable(socket_->fd(), Now() + kEndTime);
}

}  // namespace muster
