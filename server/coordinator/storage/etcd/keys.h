#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_KEYS_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_KEYS_H_

#include <string>

namespace muster {

// The etcd keys under which a coordinator stores its state.
struct EtcdKeys {
  // kStorageVersion, in decimal.
  std::string format() const { return prefix + "format"; }
  // A wire::v1::Leader, for as long as its lease lasts.
  std::string leader() const { return prefix + "leader"; }
  // The random id of the last transaction that wrote.
  std::string last_write() const { return prefix + "last-write"; }
  // A row's checksum and value are split into pieces. The first piece is stored
  // under the row's key in rows(). Each further piece is stored in pieces(),
  // under the row's key followed by an 8-digit number.
  std::string rows() const { return prefix + "rows/"; }
  std::string pieces() const { return prefix + "pieces/"; }
  // A batch that needs several transactions is first written to log(), as an
  // Etcd::Transaction in numbered pieces. The batch counts as committed once
  // sealed() exists. Both are deleted together with the batch's last operation.
  std::string log() const { return prefix + "log/"; }
  std::string sealed() const { return prefix + "log/sealed"; }

  std::string prefix;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_KEYS_H_
