#ifndef MUSTER_CORE_IO_NET_H_
#define MUSTER_CORE_IO_NET_H_

#include <sys/socket.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/io/fd.h"

namespace muster {

struct HostPort {
  // Accepts "HOST:PORT", "[IPV6]:PORT", and ":PORT" or "PORT" for loopback.
  static absl::StatusOr<HostPort> Parse(absl::string_view text);
  // Accepts one or more of those, with commas between.
  static absl::StatusOr<std::vector<HostPort>> ParseList(
      absl::string_view text);
  std::string ToString() const;

  std::string host;
  int port = 0;
};

// An IPv4 or IPv6 address with a port.
class Address {
 public:
  // May block on DNS. Returns at least one address.
  static absl::StatusOr<std::vector<Address>> Resolve(const HostPort& name);
  // Takes "IP:PORT" only, and so never blocks.
  static absl::StatusOr<Address> ParseNumeric(absl::string_view text);
  // The address that a socket is bound to.
  static absl::StatusOr<Address> OfSocket(const Fd& socket);

  HostPort ToHostPort() const;
  bool IsIpv6() const { return storage_.ss_family == AF_INET6; }
  bool IsLoopback() const;
  bool IsWildcard() const;

  // A listening socket that does not block.
  absl::StatusOr<Fd> Listen() const;
  // A socket that does not block, and whose connection may be still under way.
  absl::StatusOr<Fd> StartConnecting() const;
  // For a wildcard: this host's address from which packets to `other` leave,
  // with this port. May block on DNS, and sends `other` nothing.
  absl::StatusOr<Address> SeenFrom(const HostPort& other) const;

 private:
  static absl::StatusOr<std::vector<Address>> LookUp(const HostPort& name,
                                                     int flags);
  const sockaddr* raw() const {
    return reinterpret_cast<const sockaddr*>(&storage_);
  }

  sockaddr_storage storage_ = {};
  socklen_t size_ = sizeof(storage_);
};

}  // namespace muster

#endif  // MUSTER_CORE_IO_NET_H_
