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
  // Accepts a comma-separated list of one or more such addresses.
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

  // Returns a non-blocking socket that listens on this address.
  absl::StatusOr<Fd> Listen() const;
  // Returns a non-blocking socket whose connection to this address may still be
  // in progress.
  absl::StatusOr<Fd> StartConnecting() const;
  // Turns a wildcard address into a specific one. The result has the local IP
  // address that this host uses to reach `other`, and the port of this address.
  // May block on DNS. Sends nothing to `other`.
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
