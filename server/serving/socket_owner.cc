#include "server/serving/socket_owner.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/io/fd.h"

namespace muster {

absl::StatusOr<uid_t> OwnerOfTcpClient(const HostPort& client,
                                       const HostPort& server) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request = {{.nlmsg_len = sizeof(request),
                .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                .nlmsg_flags = NLM_F_REQUEST},
               {.sdiag_protocol = IPPROTO_TCP}};
  const int family = absl::StrContains(client.host, ':') ? AF_INET6 : AF_INET;
  request.body.sdiag_family = family;
  inet_diag_sockid& id = request.body.id;
  id.idiag_sport = htons(client.port);
  id.idiag_dport = htons(server.port);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  if (inet_pton(family, client.host.c_str(), id.idiag_src) != 1 ||
      inet_pton(family, server.host.c_str(), id.idiag_dst) != 1)
    return Invalid(
        "the client's and the server's addresses are not both IPv4 or both "
        "IPv6");

  // The kernel has answered by the time that send() returns.
  thread_local Fd kernel;
  if (!kernel.valid())
    kernel = Fd(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
                       NETLINK_SOCK_DIAG));
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply = {};
  if (!kernel.valid() || send(kernel.get(), &request, sizeof(request), 0) < 0 ||
      recv(kernel.get(), &reply, sizeof(reply), 0) < 0)
    return SystemError("cannot ask the kernel about a socket");

  // A socket that was closed has no inode, and is reported as root's. If the
  // connection is gone, the kernel reports whoever listens on the same port.
  if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
      reply.body.idiag_inode == 0 || reply.body.idiag_state == TCP_LISTEN)
    return absl::NotFoundError(
        "the kernel does not report the caller's socket");
  return reply.body.idiag_uid;
}

}  // namespace muster
