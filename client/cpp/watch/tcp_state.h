#ifndef MUSTER_CLIENT_CPP_WATCH_TCP_STATE_H_
#define MUSTER_CLIENT_CPP_WATCH_TCP_STATE_H_

#include "muster/v1/rank_status.pb.h"

namespace muster {

// Looks at the TCP connections of this process, without changing them. Loopback
// addresses are left out.
v1::TcpState ReadTcpState();

}  // namespace muster

#endif  // MUSTER_CLIENT_CPP_WATCH_TCP_STATE_H_
