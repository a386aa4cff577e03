#ifndef MUSTER_CORE_IO_INTERFACES_H_
#define MUSTER_CORE_IO_INTERFACES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

// This host's network interfaces.
namespace muster {

struct InterfaceAddress {
  // Such as "eth0".
  std::string interface;
  // The numeric address, such as "10.0.0.1".
  std::string ip;
  bool is_ipv6;
  bool is_loopback;
};

// The addresses of the interfaces that are up, IPv4 first. Link-local IPv6
// addresses are left out, since they mean nothing on another host.
absl::StatusOr<std::vector<InterfaceAddress>> InterfaceAddresses();

// Identifies this process's network namespace. Two processes get the same id
// exactly if they share a loopback interface. Empty if the id cannot be read
// from /proc.
std::string NetworkId();

// How many leading bits two IP addresses have in common, of 128. IPv4 addresses
// are compared in their IPv6 form.
int CommonPrefixBits(const std::string& ip, const std::string& other_ip);

}  // namespace muster

#endif  // MUSTER_CORE_IO_INTERFACES_H_
