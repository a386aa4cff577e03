#include "client/cpp/common/worker_address.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/net.h"
#include "core/shm/packet_socket.h"

namespace muster {

bool IsGrpcAddress(const std::string& address) {
  return address.find_first_of("/@") == std::string::npos &&
         absl::StrContains(address, ':') && HostPort::Parse(address).ok();
}

absl::StatusOr<std::string> ParseWorkerAddress(absl::string_view text,
                                               bool has_tls) {
  const auto refuse = [text](absl::string_view why) {
    return Invalid("the worker's address (MUSTER_WORKER) is ", Quoted(text),
                   "; ", why);
  };
  constexpr char kForms[] = "it must be the path of a socket, or HOST:PORT";
  text = absl::StripAsciiWhitespace(text);
  if (absl::ConsumePrefix(&text, "unix://") ||
      absl::ConsumePrefix(&text, "unix:"))
    return absl::StrCat(absl::StartsWith(text, "/") ? "" : "./", text);
  if (absl::StartsWith(text, "https://") && !has_tls)
    return refuse("https:// needs MUSTER_TLS_CA");
  absl::string_view rest = text;
  for (const char* scheme :
       {"http://", "https://", "grpc://", "tcp://", "dns:///"})
    rest = absl::StripPrefix(rest, scheme);
  if (const std::string host_port(absl::StripSuffix(rest, "/"));
      IsGrpcAddress(host_port))
    return host_port;

  const std::string path(text);
  if (access(path.c_str(), F_OK) == 0) return path;
  if (path.starts_with('~'))
    return refuse("replace \"~\" with the full path of the home folder");
  // These are addresses with a mistake in them, not files that may yet appear.
  if (path.substr(0, path.find('/')).find(':') != std::string::npos ||
      path.find_first_not_of("0123456789.") == std::string::npos ||
      path.starts_with('"') || path.starts_with('\'') ||
      std::any_of(path.begin(), path.end(), absl::ascii_iscntrl))
    return refuse(kForms);
  return path;
}

absl::Status CheckSocketOwner(const std::string& path, const Fd& socket) {
  const uid_t owner = PeerOf(socket).uid;
  if (!IsAbstract(path) || owner == geteuid() || owner == 0)
    return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      "the socket ", Quoted(path), " belongs to user ", owner,
      "; a worker that serves other users must have its socket in a folder"));
}

}  // namespace muster
