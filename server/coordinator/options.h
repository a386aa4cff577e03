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

// The settings for Coordinator::Start().
struct CoordinatorOptions {
  HostPort listen;
  // The data folder. If neither this nor `etcd` is set, the state is kept only
  // in memory.
  std::string data;
  Authenticator authenticator;
  Policy policy;
  // Additional services to serve on the same port.
  std::vector<NamedService> more_services;
  // If set, the address at which to serve the dashboard and the metrics.
  std::optional<HostPort> http;
  // Returns additional metrics to serve.
  std::function<Metrics()> more_metrics;

  // If set, the coordinator is one of several replicas.
  std::optional<EtcdOptions> etcd;
  // The host at which the other replicas reach this one. The default is the
  // host of `listen`. If that is a wildcard, the default is the local address
  // from which this replica reaches etcd.
  std::string advertise;
  // Called on another thread if the replica has a fatal error.
  std::function<void(const absl::Status&)> on_failure;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_OPTIONS_H_
