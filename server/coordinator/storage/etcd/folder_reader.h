#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_FOLDER_READER_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_FOLDER_READER_H_

#include <map>
#include <string>

#include "server/coordinator/storage/etcd/term.h"

namespace muster {

using EtcdEntries = std::map<std::string, std::string>;

// Adds all keys that start with `folder` to `entries`. With values of at most
// 512 KiB, no reply of etcd is much larger than 64 MiB. The pages need no
// common revision, since nobody else can write during the term.
absl::Status ReadFolder(Term& term, const std::string& folder,
                        EtcdEntries& entries);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_FOLDER_READER_H_
