#ifndef MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_KEYS_H_
#define MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_KEYS_H_

#include <string>

namespace muster {

// Where a coordinator's state lies in etcd.
struct EtcdKeys {
  // kStorageVersion, in decimal.
  std::string format() const { return prefix + "format"; }
  // A wire::v1::Leader, for as long as its lease lasts.
  std::string leader() const { return prefix + "leader"; }
  // The random id of the last transaction that wrote.
  std::string last_write() const { return prefix + "last-write"; }
  // A row's checksum and value are cut into pieces. The first is under the
  // row's key in rows(), and each other in pieces(), with its number after the
  // key in 8 digits.
  std::string rows() const { return prefix + "rows/"; }
  std::string pieces() const { return prefix + "pieces/"; }
  // The operations of a batch that takes several transactions, as an
  // Etcd::Transaction in numbered pieces. The batch counts from the moment that
  // sealed() is there, and both go with its last operation.
  std::string log() const { return prefix + "log/"; }
  std::string sealed() const { return prefix + "log/sealed"; }

  std::string prefix;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STORAGE_ETCD_KEYS_H_
