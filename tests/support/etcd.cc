#include "tests/support/etcd.h"

#include <regex>

#include "core/base/process.h"
#include "gtest/gtest.h"

namespace muster {

Arguments EtcdWith(Arguments arguments) {
  EXPECT_NE(GetEnv("MUSTER_TEST_ETCD"), "")
      << "run the tests through ./dev test";
  arguments.insert(arguments.begin(),
                   {GetEnv("MUSTER_TEST_ETCD"), "--enable-grpc-gateway=false"});
  return arguments;
}

EtcdServer::EtcdServer(const Arguments& flags, const std::string& scheme) {
  const std::string url = scheme + "://127.0.0.1:0";
  Arguments command =
      EtcdWith({"--data-dir", folder_ / "data", "--listen-client-urls", url,
                "--advertise-client-urls", url, "--listen-peer-urls",
                "http://127.0.0.1:0"});
  command.insert(command.end(), flags.begin(), flags.end());
  process_ = std::make_unique<Process>(command);
  const std::regex serving("client requests on ([0-9.]+:[0-9]+)");
  EXPECT_TRUE(Eventually([&] {
    const std::string log = process_->err();
    std::smatch match;
    if (std::regex_search(log, match, serving)) address_ = match[1];
    return !address_.empty();
  })) << process_->err();
}

}  // namespace muster
