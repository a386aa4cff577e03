#include "server/coordinator/replication/replica.h"

#include <future>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/process.h"
#include "server/coordinator/storage/etcd/etcd_storage.h"

namespace muster {

constexpr absl::Duration kPollInterval = absl::Milliseconds(100);

absl::StatusOr<std::unique_ptr<Replica>> Replica::Listen(
    CoordinatorOptions& options, OnLead on_lead) {
  std::unique_ptr<Replica> replica(new Replica(options, std::move(on_lead)));
  MUSTER_ASSIGN_OR_RETURN(
      replica->leader_proxy_,
      LeaderProxy::Start(options.listen, options.authenticator));
  options.listen = replica->leader_proxy_->address();
  return replica;
}

Replica::~Replica() {
  stopping_.Notify();
  if (thread_.joinable()) thread_.join();
}

absl::StatusOr<wire::v1::Leader> Replica::leader() const {
  absl::MutexLock lock(&mutex_);
  return leader_;
}

void Replica::Measure(Metrics& metrics) const {
  const auto add = [&](const char* outcome, int64_t count) {
    metrics.Add("muster_etcd_compactions_total",
                "This replica's attempts to drop etcd's history.",
                static_cast<double>(count), {{"outcome", outcome}});
  };
  add("done", compactor_.counts().done);
  add("skipped", compactor_.counts().skipped);
  add("failed", compactor_.counts().failed);
}

void Replica::Run() {
  Election election(*options_.etcd);
  do {
    if (const absl::Status status = TakeTurn(election); !status.ok())
      return options_.on_failure(status);
  } while (!stopping_.WaitForNotificationWithTimeout(kPollInterval));
}

absl::Status Replica::TakeTurn(Election& election) {
  const absl::StatusOr<Election::Outcome> outcome =
      election.Poll([this] { return Describe(); });
  if (absl::IsFailedPrecondition(outcome.status())) return outcome.status();
  if (!outcome.ok()) {
    // etcd is briefly unavailable while it elects its own leader. Muster's
    // leader survives that, so keep forwarding calls for the length of a lease.
    if (Now() > last_answer_ + options_.etcd->lease)
      Follow(absl::UnavailableError(
          absl::StrCat("this replica waits for ", outcome.status().message())));
    return absl::OkStatus();
  }
  last_answer_ = Now();
  if (outcome->term != nullptr) return Lead(*outcome->term);
  if (outcome->leader.has_value()) {
    Follow(*outcome->leader);
  } else {
    Follow(absl::UnavailableError("the replicas are electing a leader"));
  }
  return absl::OkStatus();
}

absl::Status Replica::Lead(Term& term) {
  Follow(absl::UnavailableError(
      "this replica was elected leader and is loading the state"));
  // Load on another thread, so that this thread can end the term if etcd
  // becomes unreachable.
  auto loading = std::async(std::launch::async, [&] {
    return Leader::Load(OpenEtcdStorage(term, compactor_), options_.policy);
  });
  while (loading.wait_for(absl::ToChronoNanoseconds(kPollInterval)) !=
         std::future_status::ready)
    CheckTerm(term);
  absl::StatusOr<std::unique_ptr<Leader>> loaded = loading.get();
  if (absl::IsDataLoss(loaded.status())) return loaded.status();
  if (!loaded.ok()) {
    Follow(absl::UnavailableError(loaded.status().message()));
    return absl::OkStatus();
  }
  std::unique_ptr<Leader> leader = *std::move(loaded);
  leader_proxy_.reset();
  MUSTER_RETURN_IF_ERROR(
      leader->Serve(options_.listen, options_.authenticator, {}).status());
  on_lead_(leader.get());
  Log(LogLevel::kInfo, "this replica leads");

  absl::Status end;
  while ((end = term.AwaitEnd(kPollInterval)).ok()) CheckTerm(term);
  Log(LogLevel::kWarning,
      "this replica is no longer the leader: ", end.message());
  leader->Stop();
  on_lead_(nullptr);
  leader.reset();
  MUSTER_ASSIGN_OR_RETURN(
      leader_proxy_,
      LeaderProxy::Start(options_.listen, options_.authenticator));
  return absl::OkStatus();
}

void Replica::CheckTerm(Term& term) const {
  term.EndIfCutOff();
  if (stopping_.HasBeenNotified())
    term.End(absl::UnavailableError("the coordinator is stopping"));
}

void Replica::Follow(const absl::StatusOr<wire::v1::Leader>& leader) {
  const absl::StatusOr<std::string> route =
      leader.ok() ? RouteTo(*leader) : leader.status();
  leader_proxy_->Follow(route);
  absl::MutexLock lock(&mutex_);
  const absl::StatusOr<wire::v1::Leader> before =
      std::exchange(leader_, leader);
  if (leader.ok() && (!before.ok() || before->address() != leader->address())) {
    if (route.ok()) {
      Log(LogLevel::kInfo, "this replica follows ", Printable(*route));
    } else {
      Log(LogLevel::kWarning, route.status().message());
    }
  }
  if (!leader.ok() && before.status() != leader.status() &&
      Now() >= next_complaint_) {
    Log(LogLevel::kWarning, leader.status().message());
    next_complaint_ = Now() + absl::Seconds(5);
  }
}

absl::StatusOr<std::string> Replica::RouteTo(
    const wire::v1::Leader& leader) const {
  const bool same_token =
      leader.token_issuer() == options_.authenticator.issuer();
  if (same_token && leader.tls() == options_.authenticator.tls_files().on())
    return leader.address();
  return absl::UnavailableError(
      absl::StrCat("this replica cannot forward calls to the leader ",
                   Printable(leader.address()), ", which ",
                   !same_token    ? "has a different shared token"
                   : leader.tls() ? "uses TLS"
                                  : "does not use TLS"));
}

wire::v1::Leader Replica::Describe() const {
  std::string host =
      options_.advertise.empty() ? options_.listen.host : options_.advertise;
  if (const auto bound = Address::ParseNumeric(options_.listen.ToString());
      options_.advertise.empty() && bound.ok() && bound->IsWildcard()) {
    host = HostName();
    for (const HostPort& member : options_.etcd->members) {
      const absl::StatusOr<Address> source = bound->SeenFrom(member);
      if (source.ok() && !source->IsLoopback())
        host = source->ToHostPort().host;
    }
  }
  wire::v1::Leader self;
  self.set_address(HostPort{host, options_.listen.port}.ToString());
  self.set_tls(options_.authenticator.tls_files().on());
  self.set_token_issuer(options_.authenticator.issuer());
  if (options_.http.has_value())
    self.set_http_address(HostPort{host, options_.http->port}.ToString());
  return self;
}

}  // namespace muster
