#include <filesystem>

#include <csignal>
#include "absl/strings/match.h"
#include "tests/support/certificates.h"
#include "tests/support/ranks.h"

namespace muster {
namespace {

using testing::EndsWith;

class TlsTest : public testing::Test {
 protected:
  // "IP:PORT" of a worker's peer port.
  std::string PeerPort(int worker) {
    return cluster_.worker(worker).AwaitOutput("peer port (.*)\n");
  }

  std::string Get(const TlsFiles& files, const std::string& path) {
    Arguments command = {
        "/usr/bin/curl",
        "-s",
        "--noproxy",
        "*",
        "-w",
        "%{http_code}",
        "--cacert",
        files.ca,
        cluster_.coordinator().AwaitOutput("dashboard at (.*)/\n") + path};
    if (!files.cert.empty())
      command.insert(command.end(), {"--cert", files.cert, "--key", files.key});
    return Execute(command).out;
  }

  Outcome Status(const TlsFiles& files, const std::string& address = "") {
    return Execute(Muster({"status", "--timeout", "0", "--coordinator",
                           address.empty() ? cluster_.address() : address}),
                   VariablesOf(files));
  }

  // What OpenSSL's own client makes of a port, until that hangs up.
  static std::string Visit(const std::string& address, const TlsFiles& files) {
    Arguments command = {
        "/usr/bin/openssl", "s_client", "-ign_eof", "-verify_return_error",
        "-connect",         address,    "-CAfile",  files.ca};
    if (!files.cert.empty())
      command.insert(command.end(), {"-cert", files.cert, "-key", files.key});
    const Outcome outcome = Execute(command, {}, "I am no worker\n");
    return outcome.out + outcome.err;
  }

  Authority authority_;
  Authority stranger_;
  const TlsFiles server_ = authority_.Issue();
  const TlsFiles client_ = authority_.Issue("DNS:client");
  Cluster cluster_{
      {.workers = 3,
       .variables = VariablesOf(server_),
       .coordinator_flags = {"--tls-mutual", "--http", "127.0.0.1:0"},
       .worker_flags = {"--tls-mutual"}}};
};

TEST_F(TlsTest, StrangersAreRefusedAndTheJobGoesOn) {
  Latch running;
  Latch visited;
  const Ranks ranks(cluster_, "012b", [&](Rank& rank) {
    rank.options.tls = client_;
    const Group group = rank.Join();
    running.Arrive();
    // Sizes on both sides of a record and of the sockets' buffers.
    for (std::vector<int> done = {0}; done[0] == 0;) {
      for (const int64_t count : {1, 4092, 4093, 70'000, 3'000'000})
        ExpectGoodAllReduce(group, count);
      done[0] = visited.count();
      ASSERT_OK(group.AllReduce(Tensor::Of(done)));
    }
    std::vector<int> values(2'000'000, rank.rank);
    if (rank.rank % 2 == 0) {
      EXPECT_OK(rank.rank == 0 ? group.Send(Tensor::Of(values), 2)
                               : group.Recv(Tensor::Of(values), 0));
    }
    EXPECT_EQ(values.back(), rank.rank == 2 ? 0 : rank.rank);
    EXPECT_OK(group.Commit(0));
  });
  running.Await(4);

  TlsFiles untrusted = stranger_.Issue();
  const TlsFiles distrustful = {stranger_.certificate(), client_.cert,
                                client_.key};
  untrusted.ca = client_.ca;
  const TlsFiles nameless = {client_.ca};
  EXPECT_EQ(Status(client_).code, 0);
  for (const TlsFiles& files : {untrusted, distrustful, nameless, TlsFiles()})
    EXPECT_NE(Status(files).code, 0);
  EXPECT_THAT(Status({}).err, HasSubstr("wants TLS"));
  EXPECT_THAT(Status(client_, "localhost" + cluster_.address().substr(9)).err,
              HasSubstr("erification"));

  EXPECT_THAT(Get(client_, "/api/overview"), EndsWith("200"));
  EXPECT_EQ(Get(untrusted, "/api/overview"), "000");
  EXPECT_THAT(Get(nameless, "/api/overview"), EndsWith("403"));
  EXPECT_EQ(Get(nameless, "/healthz"), "ok\n200");

  EXPECT_THAT(Visit(PeerPort(0), untrusted), HasSubstr("alert"));
  EXPECT_THAT(Visit(PeerPort(0), nameless), HasSubstr("certificate required"));
  // A certificate alone gets no further than the generation's handshake.
  EXPECT_THAT(Visit(PeerPort(0), client_),
              AllOf(HasSubstr("Verification: OK"), Not(HasSubstr("alert"))));
  EXPECT_NE(
      Execute({"/usr/bin/curl", "-s", "--noproxy", "*", PeerPort(1)}).code, 0);
  visited.Arrive();
}

TEST_F(TlsTest, RotationReachesEveryPortAndBreaksNoConnection) {
  Latch running;
  Latch rotated;
  const TlsFiles next = stranger_.Issue();
  const Ranks ranks(cluster_, "012", [&](Rank& rank) {
    const Group before = rank.Join();
    ExpectGoodAllReduce(before, 100'000);
    running.Arrive();
    rotated.Await();
    ExpectGoodAllReduce(before, 100'000);
    ExpectGoodAllReduce(rank.Join("after"), 100'000);
  });
  running.Await(3);
  const TempFolder folder;
  const TlsFiles old = {folder / "ca", client_.cert, client_.key};
  WriteFile(old.ca, ReadFile(client_.ca));
  const auto replace = [&](const std::string& path, const std::string& source) {
    WriteFile(path + ".new", ReadFile(source));
    std::filesystem::rename(path + ".new", path);
  };

  // Half way, the certificate does not fit the key.
  replace(server_.cert, next.cert);
  EXPECT_TRUE(Eventually([&] {
    EXPECT_EQ(Get(old, "/healthz"), "ok\n200");
    return absl::StrContains(cluster_.coordinator().err(), "stay in use");
  }));
  replace(server_.key, next.key);
  replace(server_.ca, next.ca);
  EXPECT_TRUE(Eventually([&] { return Status(next).code == 0; }));
  EXPECT_TRUE(
      Eventually([&] { return Get(next, "/metrics").ends_with("200"); }));
  for (int worker = 0; worker < 3; ++worker)
    EXPECT_TRUE(Eventually([&] {
      return absl::StrContains(Visit(PeerPort(worker), next),
                               "Verification: OK");
    }));
  EXPECT_NE(Status({next.ca, old.cert, old.key}).code, 0);
  EXPECT_EQ(Get({next.ca, old.cert, old.key}, "/metrics"), "000");
  rotated.Arrive();
}

TEST_F(TlsTest, DeadRankOrWorkerIsStillNamed) {
  Latch running;
  Ranks ranks(cluster_, "012", [&](Rank& rank) {
    const Group group = rank.Join();
    ExpectGoodAllReduce(group, 100'000);
    running.Arrive();
    if (rank.rank == 2) Hang();
    EXPECT_THAT(group.Barrier(), Blames("rank 2"));
  });
  running.Await(3);
  cluster_.worker(2).Stop(SIGKILL);
  ranks.Kill(2);
}

TEST_F(TlsTest, UnfitFilesAreNamed) {
  const auto error = [](const TlsFiles& files) {
    return Execute(Muster({"coordinator", "--listen", "0"}), VariablesOf(files))
        .err;
  };
  EXPECT_THAT(error({"/missing", server_.cert, server_.key}),
              HasSubstr("\"/missing\" as the TLS CA: No such file"));
  EXPECT_THAT(error({server_.ca, server_.cert, client_.key}),
              HasSubstr("as the TLS key: key values mismatch"));
  EXPECT_THAT(error({server_.ca, server_.key, server_.key}),
              HasSubstr("as the TLS certificate"));
  Authority other;
  EXPECT_THAT(error(other.IssueExpired()), HasSubstr("has expired"));
  EXPECT_THAT(error(other.Issue("IP:127.0.0.1",
                                {"-addext", "extendedKeyUsage=serverAuth"})),
              HasSubstr("both serverAuth and clientAuth"));
  EXPECT_THAT(error({server_.ca}), HasSubstr("needs all of"));
  EXPECT_THAT(Status({"", client_.cert, client_.key}).err, HasSubstr("no CA"));
}

}  // namespace
}  // namespace muster
