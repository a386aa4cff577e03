#include "client/cpp/watch/tcp_state.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <filesystem>
#include <set>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace muster {

namespace {

// `get` is getsockname or getpeername. Returns "" for loopback, and on an
// error.
std::string IpOf(int socket, decltype(getsockname) get) {
  sockaddr_in6 address = {};
  socklen_t size = sizeof(address);
  char text[INET6_ADDRSTRLEN] = {};
  if (get(socket, reinterpret_cast<sockaddr*>(&address), &size) != 0) return "";
  inet_ntop(address.sin6_family,
            address.sin6_family == AF_INET6
                ? static_cast<void*>(&address.sin6_addr)
                : static_cast<void*>(
                      &reinterpret_cast<sockaddr_in*>(&address)->sin_addr),
            text, sizeof(text));
  const std::string ip(absl::StripPrefix(text, "::ffff:"));
  return ip.starts_with("127.") || ip == "::1" ? "" : ip;
}

}  // namespace

v1::TcpState ReadTcpState() {
  std::set<std::string> own;
  std::set<std::string> unreachable;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end;
       !error && entry != end; entry.increment(error)) {
    int socket = -1;
    tcp_info info = {};
    socklen_t size = sizeof(info);
    if (!absl::SimpleAtoi(entry->path().filename().string(), &socket) ||
        getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
        info.tcpi_state != TCP_ESTABLISHED)
      continue;
    own.insert(IpOf(socket, getsockname));
    // A peer that merely does not read still answers each probe.
    if (info.tcpi_retransmits > 0 || info.tcpi_probes > 1)
      unreachable.insert(IpOf(socket, getpeername));
  }
  own.erase("");
  unreachable.erase("");
  v1::TcpState state;
  state.mutable_own()->Assign(own.begin(), own.end());
  state.mutable_unreachable()->Assign(unreachable.begin(), unreachable.end());
  return state;
}

}  // namespace muster
