// Three coordinators on three members of etcd, with the default settings, TLS
// and a token, under load. Each coordinator has a network namespace.

#include <csignal>
#include <iostream>

#include "absl/strings/match.h"
#include "core/base/clock.h"
#include "core/base/process.h"
#include "tests/support/certificates.h"
#include "tests/support/etcd.h"
#include "tests/support/ranks.h"
#include "tests/support/store_load.h"

namespace muster {
namespace {

constexpr char kService[] = "muster.test:7400";
constexpr char kToken[] = "the token";
constexpr char kEtcd[] =
    "https://10.0.0.2:2370,https://10.0.0.2:2371,https://10.0.0.2:2372";

std::string Shell(const std::string& script) {
  const Outcome outcome = Execute({"/bin/bash", "-ec", script});
  EXPECT_EQ(outcome.code, 0) << script << "\n" << outcome.err;
  return outcome.out;
}

std::string HostOf(int replica) { return absl::StrCat("10.0.0.1", replica); }

class FailoverTest : public testing::Test {
 protected:
  FailoverTest() {
    Shell(absl::StrCat("cd ", folder_.path(), R"(
        mount -t tmpfs tmpfs /run
        ip link set lo up
        ip link add bridge0 address 02:00:00:00:00:09 up type bridge
        ip address add 10.0.0.1/24 dev bridge0
        ip address add 10.0.0.2/24 dev bridge0
        for i in 0 1 2; do
          ip netns add host$i
          ip link add host$i master bridge0 up type veth peer name eth0 netns host$i
          ip -n host$i address add 10.0.0.1$i/24 dev eth0
          ip -n host$i link set eth0 up
          ip -n host$i link set lo up
          echo 10.0.0.1$i muster.test >> hosts
        done
        mount --bind hosts /etc/hosts
        echo multi on > host.conf
        mount --bind host.conf /etc/host.conf)"));
    variables_["MUSTER_TOKEN"] = kToken;
    variables_["MUSTER_COORDINATOR"] = kService;
    variables_["MUSTER_JOB"] = kJob;
    for (int i = 0; i < 3; ++i) StartMember(i);
    for (int i = 0; i < 3; ++i) StartReplica(i);
  }

  ~FailoverTest() override {
    if (!HasFailure()) return;
    for (const auto& replica : replicas_)
      std::cerr << "== replica\n" << replica->err();
    for (const auto& worker : workers_)
      std::cerr << "== worker\n" << worker->err();
  }

  void StartMember(int i) {
    const std::string peer = absl::StrCat("http://127.0.0.1:238", i);
    const std::string client = absl::StrCat("https://10.0.0.2:237", i);
    members_[i] = std::make_unique<Process>(EtcdWith(
        {"--name",
         absl::StrCat(i),
         "--data-dir",
         folder_ / absl::StrCat("etcd", i),
         "--listen-peer-urls",
         peer,
         "--initial-advertise-peer-urls",
         peer,
         "--listen-client-urls",
         client,
         "--advertise-client-urls",
         client,
         "--initial-cluster",
         absl::StrCat("0=http://127.0.0.1:2380,", "1=http://127.0.0.1:2381,",
                      "2=http://127.0.0.1:2382"),
         "--listen-metrics-urls",
         absl::StrCat("http://127.0.0.1:239", i),
         "--cert-file",
         tls_.cert,
         "--key-file",
         tls_.key,
         "--client-cert-auth",
         "--trusted-ca-file",
         tls_.ca}));
  }

  void StartReplica(int i) {
    replicas_[i] = std::make_unique<Process>(
        Arguments{"/usr/bin/nsenter", absl::StrCat("--net=/run/netns/host", i),
                  kMuster, "coordinator", "--listen", "0.0.0.0:7400", "--http",
                  "0.0.0.0:7480", "--tls-mutual", "--etcd", kEtcd, "--etcd-ca",
                  tls_.ca, "--etcd-cert", tls_.cert, "--etcd-key", tls_.key},
        variables_);
  }

  std::string Fetch(const std::string& url) const {
    return Execute({"/usr/bin/curl", "-s", "--noproxy", "*", "--max-time", "2",
                    "--cacert", tls_.ca, "--cert", tls_.cert, "--key", tls_.key,
                    "--oauth2-bearer", kToken, url})
        .out;
  }

  std::string Get(int replica, const std::string& path) const {
    return Fetch(absl::StrCat("https://", HostOf(replica), ":7480", path));
  }

  // Waits until all three are ready, and one leads.
  int Leader() const {
    std::vector<int> leaders;
    EXPECT_TRUE(Eventually([&] {
      leaders.clear();
      for (int i = 0; i < 3; ++i) {
        if (Get(i, "/readyz") != "ok\n") return false;
        if (absl::StrContains(Get(i, "/metrics"), "\nmuster_leader 1"))
          leaders.push_back(i);
      }
      return leaders.size() == 1;
    }));
    return leaders.empty() ? 0 : leaders[0];
  }

  int EtcdLeader() const {
    int i = 0;
    EXPECT_TRUE(Eventually([&] {
      i = (i + 1) % 3;
      return absl::StrContains(
          Fetch(absl::StrCat("http://127.0.0.1:239", i, "/metrics")),
          "\netcd_server_is_leader 1");
    }));
    return i;
  }

  Store StoreAt(const std::string& addresses) const {
    return Store::Connect({addresses, kJob, kToken, absl::Seconds(40), tls_})
        .value();
  }

  // Starts two workers, and a rank on each that steps until told to stop.
  void StartJob() {
    for (int i = 0; i < 2; ++i) {
      Variables variables = variables_;
      variables["MUSTER_WORKER"] = folder_ / absl::StrCat("socket", i);
      workers_.push_back(
          std::make_unique<Process>(Muster({"worker"}), variables));
      const pid_t rank = fork();
      if (rank == 0) _exit(Train(i, variables["MUSTER_WORKER"]));
      ranks_.push_back(rank);
    }
  }

  int Train(int rank, const std::string& socket) {
    const Group group = Join("train", {.rank = rank,
                                       .size = 2,
                                       .job = kJob,
                                       .worker = socket,
                                       .token = kToken,
                                       .tls = tls_})
                            .value();
    int stop = 0;
    for (int step = 0; stop == 0 && !HasFailure(); ++step) {
      ExpectGoodAllReduce(group, 100'000);
      EXPECT_OK(group.Commit(step));
      steps_.Arrive();
      std::vector<int> flag = {
          access((folder_ / "stop").c_str(), F_OK) == 0 ? 1 : 0};
      EXPECT_OK(group.AllReduce(Tensor::Of(flag)));
      stop = flag[0];
      absl::SleepFor(absl::Milliseconds(20));
    }
    return HasFailure() ? 1 : 0;
  }

  // After `fault`, every client and the job must go on. `./dev bench failover`
  // reads the time that this prints.
  void Survive(const char* what, const StoreLoad& load,
               const std::function<void()>& fault) {
    load.AwaitCalls(20);
    const absl::Time start = Now();
    fault();
    load.AwaitCalls(3);
    steps_.Await(steps_.count() + 4);
    std::cout << what << ": back after " << absl::ToDoubleSeconds(Now() - start)
              << " s" << std::endl;
  }

  TempFolder folder_;
  Authority authority_;
  const TlsFiles tls_ = authority_.Issue(
      "DNS:muster.test,IP:10.0.0.2,IP:10.0.0.10,IP:10.0.0.11,IP:10.0.0.12");
  Variables variables_ = VariablesOf(tls_);
  std::unique_ptr<Process> members_[3];
  std::unique_ptr<Process> replicas_[3];
  std::vector<std::unique_ptr<Process>> workers_;
  std::vector<pid_t> ranks_;
  Latch steps_;
};

TEST_F(FailoverTest, ServiceComesBackAndLosesNothing) {
  StartJob();
  steps_.Await(2);
  // One starts at each replica, and two know only the Service's name.
  std::vector<Store> clients = {StoreAt(kService), StoreAt(kService)};
  for (int i = 0; i < 3; ++i)
    clients.push_back(
        StoreAt(absl::StrCat(HostOf(i), ":7400,", HostOf((i + 1) % 3), ":7400,",
                             HostOf((i + 2) % 3), ":7400")));
  const std::string large(8 << 20, 'x');
  ASSERT_OK(clients[0].Set("large", large));
  StoreLoad load(clients);

  int leader = Leader();
  Survive("the leader is killed", load,
          [&] { replicas_[leader]->Stop(SIGKILL); });
  StartReplica(leader);

  leader = Leader();
  const Store at_frozen = StoreAt(HostOf(leader) + ":7400");
  ASSERT_OK(at_frozen.Set("fresh", "no"));
  Survive("the leader is frozen", load,
          [&] { Freeze(replicas_[leader]->pid()); });
  ASSERT_OK(clients[0].Set("fresh", "yes"));
  // The read is there when the deposed leader wakes.
  std::thread reader([&] { EXPECT_EQ(at_frozen.Get("fresh").value(), "yes"); });
  absl::SleepFor(absl::Milliseconds(100));
  kill(replicas_[leader]->pid(), SIGCONT);
  reader.join();

  leader = Leader();
  Survive("the leader is cut off", load, [&] {
    Shell(absl::StrCat("ip link set host", leader, " nomaster"));
  });
  Shell(absl::StrCat("ip link set host", leader, " master bridge0"));

  leader = Leader();
  const std::string neighbour = absl::StrCat("ip -n host", leader, " neigh ");
  Survive("the leader is cut off from etcd alone", load, [&] {
    Shell(neighbour + "replace 10.0.0.2 lladdr 02:00:00:00:00:01 dev eth0");
  });
  Shell(neighbour + "del 10.0.0.2 dev eth0");

  leader = Leader();
  Survive("the leader is stopped", load,
          [&] { EXPECT_EQ(replicas_[leader]->Stop(SIGTERM), 0); });
  StartReplica(leader);

  for (const int offset : {1, 0}) {
    Leader();
    const int member = (EtcdLeader() + offset) % 3;
    Survive(
        offset == 0 ? "etcd's leader is killed" : "a member of etcd is killed",
        load, [&] { members_[member]->Stop(SIGKILL); });
    StartMember(member);
    EXPECT_TRUE(Eventually([&] {
      return absl::StrContains(members_[member]->err(),
                               "serving client requests");
    }));
  }

  load.ExpectLinearizable();
  EXPECT_TRUE(clients[0].Get("large").value() == large);
  Leader();
  for (int i = 0; i < 3; ++i) {
    const Arguments grpcurl = {GetEnv("GRPCURL"),
                               "-cacert",
                               tls_.ca,
                               "-cert",
                               tls_.cert,
                               "-key",
                               tls_.key,
                               "-H",
                               absl::StrCat("authorization: Bearer ", kToken),
                               "-d",
                               R"({"job": "job"})",
                               HostOf(i) + ":7400",
                               "muster.v1.Rendezvous/ListGroups"};
    EXPECT_THAT(Execute(grpcurl).out, AllOf(HasSubstr("STATE_ACTIVE"),
                                            HasSubstr(R"("number": "1")")));
    EXPECT_THAT(Get(i, "/api/why?job=job"), HasSubstr("HEALTHY"));
  }
  WriteFile(folder_ / "stop", "");
  for (const pid_t rank : ranks_) EXPECT_EQ(ExitCodeOf(rank), 0);
}

}  // namespace
}  // namespace muster
