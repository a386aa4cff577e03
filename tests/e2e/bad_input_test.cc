// Ranks and callers that break the protocols harm nobody else.

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <random>

#include "core/base/bytes.h"
#include "core/dispatch/dispatcher.h"
#include "core/io/net.h"
#include "core/shm/channel.h"
#include "core/shm/descriptor.h"
#include "core/shm/packet_socket.h"
#include "core/tensor/shared_memory.h"
#include "core/transport/handshake.h"
#include "muster/wire/v1/channel.pb.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

void AwaitReadable(const Fd& socket) {
  pollfd readable = {socket.get(), POLLIN};
  ASSERT_EQ(poll(&readable, 1, 30'000), 1);
}

// A rank that speaks the protocol by hand.
class RawRank {
 public:
  explicit RawRank(const Rank& rank)
      : socket_(ConnectToWorker(rank.options.worker).value()) {
    join.mutable_join()->set_channel_version(kChannelVersion);
    v1::JoinGroupRequest& request = *join.mutable_join()->mutable_request();
    request.set_job(kJob);
    request.set_group("train");
    request.set_rank(rank.rank);
    request.set_size(rank.size);
    request.mutable_timeout()->set_seconds(30);
  }

  wire::v1::WorkerPacket Ask(const Fd& memory) {
    SendPacket(socket_, join, memory);
    AwaitReadable(socket_);
    wire::v1::WorkerPacket answer;
    Fd unused;
    EXPECT_OK(ReceivePacket(socket_, answer, unused));
    return answer;
  }
  wire::v1::WorkerPacket Ask() { return Ask(memory_->fd()); }

  Ring& ring() {
    return reinterpret_cast<Channel*>(memory_->data())->to_worker;
  }
  void Send(uint32_t type, absl::string_view body) {
    RingWriter writer(ring());
    writer.Add(type, body);
    writer.Flush();
  }
  void SendAllReduce(Shape shape, Placement placement) {
    const Call call = {Dispatcher::Global().Find("allreduce").value(),
                       {{.dtype = DType::kInt32, .shape = std::move(shape)}},
                       {1},
                       {0, FloatScalar(1), kNone}};
    std::string descriptor;
    EncodeDescriptor(0, call, {placement}, {}, descriptor);
    Send(kSubmitRecord, descriptor);
  }
  void RingBell() { SendPacket(socket_, wire::v1::RankPacket()); }

  wire::v1::RankPacket join;

 private:
  Fd socket_;
  std::unique_ptr<SharedMemory> memory_ =
      SharedMemory::Create(sizeof(Channel), SharedMemory::Pages::kOnFirstUse)
          .value();
};

TEST(BadInputTest, RankThatScribblesOnItsRingIsBlamed) {
  const std::vector<std::pair<std::function<void(RawRank&)>, std::string>>
      scribbles = {
          {[](RawRank& raw) { raw.ring().written = uint64_t{1} << 50; },
           "position is out of range"},
          {[](RawRank& raw) {
             std::memset(raw.ring().bytes, 0xff, 64);
             raw.ring().written = 64;
           },
           "a record claims 4294967295 bytes"},
          {[](RawRank& raw) { raw.Send(77, "what"); }, "unknown type 77"},
          {[](RawRank& raw) { raw.Send(kSubmitRecord, "too short"); },
           "operator \"\" is unknown"},
          {[](RawRank& raw) {
             raw.SendAllReduce({4},
                               {Placement::kArena, sizeof(Channel::arena) - 8});
           },
           "not within its buffer"},
          {[](RawRank& raw) {
             raw.SendAllReduce({4}, {Placement::kArena, -16});
           },
           "not within its buffer"},
          {[](RawRank& raw) {
             raw.SendAllReduce({4}, {Placement::kArena, 1});
           },
           "misaligned"},
          {[](RawRank& raw) {
             raw.SendAllReduce({4}, {12, 0});
           },
           "was not shared"},
          {[](RawRank& raw) {
             raw.SendAllReduce({4}, {Placement::kStaged, 0});
           },
           "must not be staged"},
          {[](RawRank& raw) {
             raw.SendAllReduce({INT64_MAX, INT64_MAX}, {Placement::kStaged, 0});
           },
           "past the limit"},
      };
  const Cluster cluster;
  for (const auto& scribble : scribbles) {
    Latch blamed;
    const Ranks ranks(cluster, "00", [&](Rank& rank) {
      if (rank.rank == 0) {
        EXPECT_THAT(rank.Join().Barrier(),
                    AllOf(Blames("rank 1"),
                          FailsWith(Code::kInternal, scribble.second)));
        return blamed.Arrive();
      }
      RawRank raw(rank);
      ASSERT_TRUE(raw.Ask().has_seat());
      scribble.first(raw);
      raw.RingBell();
      blamed.Await();
    });
  }
  const Ranks ranks(cluster, "00",
                    [](Rank& rank) { ExpectGoodAllReduce(rank.Join()); });
}

TEST(BadInputTest, ChannelMustBeSealedAndOfThisVersion) {
  const Cluster cluster;
  const Ranks ranks(cluster, "0", [](Rank& rank) {
    const Fd unsealed(memfd_create("unsealed", 0));
    ASSERT_EQ(ftruncate(unsealed.get(), sizeof(Channel)), 0);
    EXPECT_THAT(RawRank(rank).Ask(unsealed).refusal().message(),
                HasSubstr("sealed memfd"));
    EXPECT_THAT(RawRank(rank).Ask(Fd()).refusal().message(),
                HasSubstr("sealed memfd"));
    EXPECT_THAT(
        RawRank(rank)
            .Ask(SharedMemory::Create(64, SharedMemory::Pages::kReserved)
                     .value()
                     ->fd())
            .refusal()
            .message(),
        HasSubstr("64 bytes"));
    RawRank newer(rank);
    newer.join.mutable_join()->set_channel_version(kChannelVersion + 1);
    EXPECT_THAT(newer.Ask().refusal().message(), HasSubstr("version"));
    ExpectGoodAllReduce(rank.Join());
  });
}

TEST(BadInputTest, PeerPortHangsUpOnStrangersWhileTheJobRuns) {
  Cluster cluster({.workers = 2});
  Latch joined;
  Latch tried;
  const Ranks ranks(cluster, "01", [&](Rank& rank) {
    const Group group = rank.Join();
    joined.Arrive();
    tried.Await();
    ExpectGoodAllReduce(group, 100'000);
  });
  joined.Await(2);
  const Process lookup(cluster.GrpcurlCommand(
      "Rendezvous/GetGroup", R"({"job":"job","group":"train"})"));
  PeerDirectory stranger = {
      .peers = {{lookup.AwaitOutput(R"re("address": "([^"]+)")re"),
                 lookup.AwaitOutput(R"re("incarnation": "([^"]+)")re")}}};
  stranger.identity.set_job(kJob);
  stranger.identity.set_group("train");
  stranger.identity.set_generation_id(
      lookup.AwaitOutput(R"re("id": "([^"]+)")re"));
  stranger.identity.set_secret(std::string(32, '0'));
  stranger.identity.set_peer(1);
  const std::string wrong_secret =
      stranger.EncodeHandshake(0, wire::v1::Handshake::LANE_CONTROL);
  std::string wrong_version = wrong_secret;
  ++wrong_version[6];

  for (std::string greeting :
       {std::string("GET / HTTP/1.1\r\n\r\n"), wrong_secret, wrong_version,
        wrong_secret.substr(0, 8) + "\xff\xff\xff\xff"}) {
    Stream stream = stranger.Dial(0).value();
    ASSERT_TRUE(Eventually([&] {
      return stream.Write({{greeting.data(), greeting.size()}}).value_or(0) > 0;
    }));
    char reply;
    EXPECT_TRUE(Eventually([&] {
      const absl::StatusOr<size_t> got = stream.Read({{&reply, 1}});
      EXPECT_EQ(got.value_or(0), 0);
      return !got.ok();
    }));
  }
  tried.Arrive();
}

TEST(BadInputTest, TokenGuardsTheSocket) {
  const Cluster cluster({.variables = {{"MUSTER_TOKEN", "secret"}}});
  const Ranks ranks(cluster, "0", [](Rank& rank) {
    EXPECT_THAT(Join("train", rank.options),
                FailsWith(Code::kUnauthenticated, "MUSTER_TOKEN"));
    rank.options.token = "secre";
    EXPECT_THAT(Join("train", rank.options),
                FailsWith(Code::kUnauthenticated, "wrong"));
    rank.options.token = "secret\n";
    ExpectGoodAllReduce(rank.Join());
  });
}

}  // namespace
}  // namespace muster
