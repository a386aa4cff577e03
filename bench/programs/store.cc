// Prints the median µs of a read, or the writes a second of 64 clients. Each of
// those writes a key of its own again and again, over a connection of its own.
//
//   store read|write|write-etcd ADDRESS

#include <algorithm>
#include <functional>
#include <future>
#include <iostream>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/impl/client_unary_call.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "muster/store.h"
#include "muster/wire/v1/etcd.pb.h"
#include "rpc/rpc.h"

namespace muster {
namespace {

using Etcd = wire::v1::Etcd;

constexpr int kWriters = 64;
constexpr double kSeconds = 2;

struct Client {
  std::function<absl::Status(const std::string& value)> write;
  std::function<std::string()> read;
};

Client OfMuster(const std::string& address, const std::string& key) {
  const Store store = Store::Connect({address, "writers"}).value();
  return {[=](const std::string& value) { return store.Set(key, value); },
          [=] { return store.Get(key).value(); }};
}

template <typename Request, typename Reply>
absl::Status CallEtcd(const std::shared_ptr<grpc::Channel>& channel,
                      const char* method, const Request& request,
                      Reply& reply) {
  grpc::ClientContext context;
  context.set_wait_for_ready(true);
  // What a generated stub does.
  return FromGrpc(grpc::internal::BlockingUnaryCall(
      channel.get(), {method, grpc::internal::RpcMethod::NORMAL_RPC}, &context,
      request, &reply));
}

Client OfEtcd(const std::string& address, const std::string& key) {
  const std::shared_ptr<grpc::Channel> channel = Dial(address);
  return {[=](const std::string& value) {
            Etcd::Put put;
            put.set_key(key);
            put.set_value(value);
            Etcd::Reply reply;
            return CallEtcd(channel, "/etcdserverpb.KV/Put", put, reply);
          },
          [=] {
            Etcd::Range range;
            range.set_key(key);
            Etcd::RangeReply reply;
            const absl::Status status =
                CallEtcd(channel, "/etcdserverpb.KV/Range", range, reply);
            return status.ok() && reply.entries_size() == 1
                       ? reply.entries(0).value()
                       : "";
          }};
}

// Counts the writes that end from `start` to `end`.
int64_t Write(const Client& client, absl::Time start, absl::Time end) {
  int64_t counted = 0;
  std::string value;
  for (int64_t i = 0; Now() < end; ++i) {
    value = std::string(100, 'v') + std::to_string(i);
    if (const absl::Status status = client.write(value); !status.ok())
      Die(status);
    const absl::Time now = Now();
    counted += now >= start && now < end ? 1 : 0;
  }
  if (client.read() != value) Die(absl::DataLossError("a write is lost"));
  return counted;
}

double WritesPerSecond(decltype(OfMuster)* connect,
                       const std::string& address) {
  std::vector<Client> clients;
  for (int i = 0; i < kWriters; ++i) {
    clients.push_back(connect(address, "key " + std::to_string(i)));
    clients.back().write("first").IgnoreError();
  }
  const absl::Time start = Now() + absl::Seconds(kSeconds / 4);
  std::vector<std::future<int64_t>> counts;
  counts.reserve(clients.size());
  for (const Client& client : clients)
    counts.push_back(std::async(std::launch::async, Write, client, start,
                                start + absl::Seconds(kSeconds)));
  int64_t writes = 0;
  for (std::future<int64_t>& count : counts) writes += count.get();
  return static_cast<double>(writes) / kSeconds;
}

double MicrosecondsToRead(const Client& client) {
  const std::string value(100, 'v');
  client.write(value).IgnoreError();
  std::vector<double> times(5000);
  for (double& time : times) {
    const absl::Time start = Now();
    if (client.read() != value) Die(absl::DataLossError("a read is wrong"));
    time = absl::ToDoubleMicroseconds(Now() - start);
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string task = argv[1];
  std::cout << (task == "read"
                    ? muster::MicrosecondsToRead(
                          muster::OfMuster(argv[2], "key"))
                    : muster::WritesPerSecond(
                          task == "write" ? muster::OfMuster : muster::OfEtcd,
                          argv[2]))
            << "\n";
}
