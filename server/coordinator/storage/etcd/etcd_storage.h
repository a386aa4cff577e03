#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_ETCD_STORAGE_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_ETCD_STORAGE_H_

#include <memory>

#include "server/coordinator/storage/etcd/compactor.h"
#include "server/coordinator/storage/etcd/term.h"
#include "server/coordinator/storage/storage.h"

namespace muster {

// Rows in etcd, for as long as the term lasts. A load that fails ends the term.
// A batch and a value may have any size: requests stay within etcd's default
// limits of 1.5 MiB and 128 operations. Both arguments must outlive it.
std::unique_ptr<Storage> OpenEtcdStorage(Term& term, Compactor& compactor);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_ETCD_STORAGE_H_
