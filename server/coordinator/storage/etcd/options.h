#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_OPTIONS_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_OPTIONS_H_

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "core/io/net.h"
#include "muster/tls_files.h"

namespace muster {

// When the leader compacts etcd's history. By default, etcd never does so
// itself.
enum class EtcdCompaction { kIfOnlyMusterUsesIt, kAlways, kNever };

struct EtcdOptions {
  std::vector<HostPort> members;
  TlsFiles tls;
  // The prefix of all keys. Replicas with the same prefix form one coordinator.
  std::string prefix = "/muster/";
  // How long a leader may be silent, in whole seconds.
  absl::Duration lease = absl::Seconds(2);
  EtcdCompaction compaction = EtcdCompaction::kIfOnlyMusterUsesIt;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_OPTIONS_H_
