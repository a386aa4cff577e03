#include "core/io/net.h"

#include <netdb.h>
#include <netinet/in.h>

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace muster {

absl::StatusOr<HostPort> HostPort::Parse(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const size_t colon = text.rfind(':');
  absl::string_view host =
      colon == absl::string_view::npos ? "" : text.substr(0, colon);
  const bool bracketed =
      absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
  HostPort result{host.empty() ? "127.0.0.1" : std::string(host)};
  if (!absl::SimpleAtoi(text.substr(colon + 1), &result.port) ||
      result.port < 0 || result.port > 65535 ||
      host.find_first_of(bracketed ? "/ " : "/ :[") !=
          absl::string_view::npos) {
    return Invalid(
        Quoted(text),
        " is not an address such as 127.0.0.1:7400, [::1]:7400 or node-a:7400");
  }
  return result;
}

absl::StatusOr<std::vector<HostPort>> HostPort::ParseList(
    absl::string_view text) {
  std::vector<HostPort> list;
  for (const absl::string_view item :
       absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    MUSTER_ASSIGN_OR_RETURN(list.emplace_back(), Parse(item));
  }
  if (list.empty()) return Invalid("the list of addresses is empty");
  return list;
}

std::string HostPort::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

absl::StatusOr<std::vector<Address>> Address::LookUp(const HostPort& name,
                                                     int flags) {
  const addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV,
                          .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(
          name.host.c_str(), absl::StrCat(name.port).c_str(), &hints, &found)) {
    return absl::UnavailableError(absl::StrCat(
        "cannot resolve ", Quoted(name.host), ": ", gai_strerror(error)));
  }
  std::vector<Address> addresses;
  for (const addrinfo* entry = found; entry != nullptr;
       entry = entry->ai_next) {
    Address& address = addresses.emplace_back();
    std::memcpy(&address.storage_, entry->ai_addr, entry->ai_addrlen);
    address.size_ = entry->ai_addrlen;
  }
  freeaddrinfo(found);
  return addresses;
}

absl::StatusOr<std::vector<Address>> Address::Resolve(const HostPort& name) {
  return LookUp(name, 0);
}

absl::StatusOr<Address> Address::ParseNumeric(absl::string_view text) {
  MUSTER_ASSIGN_OR_RETURN(const HostPort name, HostPort::Parse(text));
  MUSTER_ASSIGN_OR_RETURN(const std::vector<Address> addresses,
                          LookUp(name, AI_NUMERICHOST));
  return addresses.front();
}

absl::StatusOr<Address> Address::OfSocket(const Fd& socket) {
  Address address;
  if (getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address.storage_),
                  &address.size_) != 0) {
    return SystemError("reading a socket's address");
  }
  return address;
}

HostPort Address::ToHostPort() const {
  char host[NI_MAXHOST] = {};
  getnameinfo(raw(), size_, host, sizeof(host), nullptr, 0, NI_NUMERICHOST);
  // Both families keep the port in the same place.
  return {host,
          ntohs(reinterpret_cast<const sockaddr_in*>(&storage_)->sin_port)};
}

bool Address::IsLoopback() const {
  const std::string host = ToHostPort().host;
  return host == "::1" ||
         absl::StartsWith(absl::StripPrefix(host, "::ffff:"), "127.");
}

bool Address::IsWildcard() const {
  const std::string host = ToHostPort().host;
  return host == "0.0.0.0" || host == "::";
}

absl::StatusOr<Fd> Address::Listen() const {
  Fd fd(socket(storage_.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
               0));
  const int on = 1;
  if (!fd.valid() ||
      setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      bind(fd.get(), raw(), size_) != 0 || listen(fd.get(), SOMAXCONN) != 0) {
    return SystemError("cannot listen on ", ToHostPort().ToString());
  }
  return fd;
}

absl::StatusOr<Fd> Address::StartConnecting() const {
  Fd fd(socket(storage_.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
               0));
  if (!fd.valid() ||
      (connect(fd.get(), raw(), size_) != 0 && errno != EINPROGRESS)) {
    return SystemError("cannot connect to ", ToHostPort().ToString());
  }
  return fd;
}

absl::StatusOr<Address> Address::SeenFrom(const HostPort& other) const {
  MUSTER_ASSIGN_OR_RETURN(const std::vector<Address> targets, Resolve(other));
  for (const Address& target : targets) {
    // A socket on [::] also accepts IPv4, but an IPv4 socket cannot accept
    // IPv6.
    if (target.IsIpv6() && !IsIpv6()) continue;
    const Fd fd(
        socket(target.storage_.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (connect(fd.get(), target.raw(), target.size_) != 0) continue;
    MUSTER_ASSIGN_OR_RETURN(const Address source, OfSocket(fd));
    return ParseNumeric(
        HostPort{source.ToHostPort().host, ToHostPort().port}.ToString());
  }
  return absl::UnavailableError("there is no route to that host from " +
                                ToHostPort().ToString());
}

}  // namespace muster
