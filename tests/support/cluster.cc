#include "tests/support/cluster.h"

#include <iostream>
#include <utility>

#include "core/base/process.h"
#include "gtest/gtest.h"

namespace muster {

Arguments Muster(Arguments arguments) {
  arguments.insert(arguments.begin(), kMuster);
  return arguments;
}

Arguments GrpcurlWith(Arguments arguments) {
  EXPECT_NE(GetEnv("GRPCURL"), "") << "run the tests through ./dev test";
  arguments.insert(arguments.begin(), {GetEnv("GRPCURL"), "-plaintext"});
  return arguments;
}

Cluster::Cluster(ClusterOptions options)
    : options_(std::move(options)),
      address_(options_.host + ":0"),
      workers_(options_.workers),
      worker_addresses_(options_.workers, address_) {
  StartCoordinator();
  for (int i = 0; i < options_.workers; ++i) StartWorker(i);
}

Cluster::~Cluster() {
  if (!testing::Test::HasFailure()) return;
  std::cerr << "== coordinator\n" << coordinator_->err();
  for (const auto& worker : workers_)
    std::cerr << "== worker\n" << worker->err();
}

void Cluster::StartCoordinator() {
  coordinator_.reset();
  Arguments command = Muster({"coordinator", "--listen", address_});
  const Arguments& flags = options_.coordinator_flags;
  if (options_.durable) {
    command.insert(command.end(), {"--data", data()});
  } else if (std::count(flags.begin(), flags.end(), "--etcd") == 0) {
    command.push_back("--in-memory");
  }
  command.insert(command.end(), options_.coordinator_flags.begin(),
                 options_.coordinator_flags.end());
  coordinator_ = std::make_unique<Process>(command, options_.variables);
  address_ = coordinator_->AwaitOutput("listening on ([^\n]*)\n");
}

void Cluster::StartWorker(int index) {
  workers_[index].reset();
  const std::string any_port = options_.host + ":0";
  Arguments command =
      Muster({"worker", "--coordinator", address_, "--socket", socket(index),
              "--listen", worker_addresses_[index], "--peer-listen", any_port,
              "--name", "w" + std::to_string(index)});
  command.insert(command.end(), options_.worker_flags.begin(),
                 options_.worker_flags.end());
  workers_[index] = std::make_unique<Process>(command, options_.variables);
  worker_addresses_[index] =
      workers_[index]->AwaitOutput("listening on ([^,]+),");
}

Variables Cluster::variables() const {
  Variables variables = options_.variables;
  variables["MUSTER_COORDINATOR"] = address_;
  variables["MUSTER_JOB"] = kJob;
  return variables;
}

std::string Cluster::AwaitCli(const Arguments& arguments,
                              const std::string& words) const {
  Outcome last;
  EXPECT_TRUE(Eventually([&] {
    return (last = Cli(arguments)).out.find(words) != std::string::npos;
  })) << words
      << " is not in: " << last.out << last.err;
  return last.out;
}

Arguments Cluster::GrpcurlCommand(const std::string& method,
                                  const std::string& json) const {
  Arguments arguments = {
      "-d", json,
      method.starts_with("Collectives/") ? worker_address(0) : address_,
      "muster.v1." + method};
  if (options_.variables.contains("MUSTER_TOKEN")) {
    arguments.insert(arguments.begin(),
                     {"-H", "authorization: Bearer " +
                                options_.variables.at("MUSTER_TOKEN")});
  }
  return GrpcurlWith(arguments);
}

}  // namespace muster
