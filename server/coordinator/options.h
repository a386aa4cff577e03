#ifndef MUSTER_SERVER_COORDINATOR_OPTIONS_H_
#define MUSTER_SERVER_COORDINATOR_OPTIONS_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/io/net.h"
#include "server/coordinator/state/base/policy.h"
#include "server/coordinator/storage/etcd/options.h"
#include "server/serving/authenticator.h"
#include "server/serving/metrics.h"
#include "server/serving/rpc_server.h"

namespace muster {

struct CoordinatorOptions {
  HostPort listen;
  // The data folder. With neither it nor `etcd`, the state lives in memory.
  std::string data;
  Authenticator authenticator;
  Policy policy;
  // Served on the same port.
  std::vector<NamedService> more_services;
  // For the dashboard and the metrics, if it is to serve them.
  std::optional<HostPort> http;
  // Adds to the metrics.
  std::function<Metrics()> more_metrics;

  // Makes it one of several replicas.
  std::optional<EtcdOptions> etcd;
  // The host by which the other replicas reach this one. By default that of
  // `listen`, and for a wildcard the address by which it reaches etcd.
  std::string advertise;
  // Called on another thread if the replica cannot go on.
  std::function<void(const absl::Status&)> on_failure;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_OPTIONS_H_
