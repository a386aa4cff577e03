#ifndef MUSTER_SERVER_SERVING_GATE_H_
#define MUSTER_SERVER_SERVING_GATE_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/base/net.h"

namespace muster {

// The one place that decides who gets in, by gRPC or by the worker's socket.
class Gate {
 public:
  Gate() = default;
  // An empty token lets everyone in; `insecure` allows that beyond loopback.
  Gate(std::string token, bool insecure)
      : token_(std::move(token)), insecure_(insecure) {}

  absl::Status Admit(absl::string_view token) const;

  // Fails if listening there would open the server to other hosts by mistake.
  absl::Status MayListenOn(const HostPort& address) const;

  // For calling other servers of the cluster.
  const std::string& token() const { return token_; }

 private:
  std::string token_;
  bool insecure_ = false;
};

}  // namespace muster

#endif  // MUSTER_SERVER_SERVING_GATE_H_
