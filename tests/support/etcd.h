#ifndef MUSTER_TESTS_SUPPORT_ETCD_H_
#define MUSTER_TESTS_SUPPORT_ETCD_H_

#include <memory>
#include <string>

#include "tests/support/process.h"

namespace muster {

// A real etcd cluster with one member, and with etcd's default limits.
class EtcdServer {
 public:
  explicit EtcdServer(const Arguments& flags = {},
                      const std::string& scheme = "http");

  // "IP:PORT".
  const std::string& address() const { return address_; }

 private:
  TempFolder folder_;
  std::unique_ptr<Process> process_;
  std::string address_;
};

// The etcd command with these arguments.
Arguments EtcdWith(Arguments arguments);

}  // namespace muster

#endif  // MUSTER_TESTS_SUPPORT_ETCD_H_
