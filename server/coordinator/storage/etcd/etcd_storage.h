#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_ETCD_STORAGE_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_ETCD_STORAGE_H_

#include <memory>

#include "server/coordinator/storage/etcd/compactor.h"
#include "server/coordinator/storage/etcd/term.h"
#include "server/coordinator/storage/storage.h"

namespace muster {

// Returns a Storage that keeps its rows in etcd, and works until the term ends.
// A failed load ends the term. Batches and values may have any size, because
// they are split to stay within etcd's default limits of 1.5 MiB and 128
// operations per request. Both arguments must outlive the storage.
std::unique_ptr<Storage> OpenEtcdStorage(Term& term, Compactor& compactor);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_ETCD_STORAGE_H_
