#include "core/io/interfaces.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <fstream>

#include "core/base/status.h"

namespace muster {
namespace {

in6_addr ToIpv6(const std::string& ip) {
  const std::string text =
      ip.find(':') == std::string::npos ? "::ffff:" + ip : ip;
  in6_addr address = {};
  inet_pton(AF_INET6, text.c_str(), &address);
  return address;
}

// Formats an IP address. Returns "" for a link-local IPv6 address, and for
// other address families.
std::string IpOf(const sockaddr& address) {
  char ip[INET6_ADDRSTRLEN] = {};
  if (address.sa_family == AF_INET) {
    inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in&>(address).sin_addr,
              ip, sizeof(ip));
  } else if (address.sa_family == AF_INET6) {
    const in6_addr& ipv6 =
        reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
    if (!IN6_IS_ADDR_LINKLOCAL(&ipv6))
      inet_ntop(AF_INET6, &ipv6, ip, sizeof(ip));
  }
  return ip;
}

}  // namespace

absl::StatusOr<std::vector<InterfaceAddress>> InterfaceAddresses() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0)
    return SystemError("cannot list the network interfaces");
  std::vector<InterfaceAddress> addresses;
  for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || (each->ifa_flags & IFF_UP) == 0) continue;
    if (std::string ip = IpOf(*each->ifa_addr); !ip.empty())
      addresses.push_back({each->ifa_name, std::move(ip),
                           each->ifa_addr->sa_family == AF_INET6,
                           (each->ifa_flags & IFF_LOOPBACK) != 0});
  }
  freeifaddrs(list);
  std::stable_partition(
      addresses.begin(), addresses.end(),
      [](const InterfaceAddress& address) { return !address.is_ipv6; });
  return addresses;
}

std::string NetworkId() {
  std::string boot;
  struct stat network = {};
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> boot) ||
      stat("/proc/self/ns/net", &network) != 0)
    return "";
  return absl::StrCat(boot, "/", network.st_ino);
}

int CommonPrefixBits(const std::string& ip, const std::string& other_ip) {
  const in6_addr one = ToIpv6(ip);
  const in6_addr other = ToIpv6(other_ip);
  for (int byte = 0; byte < 16; ++byte) {
    if (const uint8_t difference = one.s6_addr[byte] ^ other.s6_addr[byte])
      return 8 * byte + std::countl_zero(difference);
  }
  return 128;
}

}  // namespace muster
