#include "core/coordination/leases.h"

#include <utility>

#include "core/base/text.h"

namespace muster {

constexpr size_t kMaxWorkers = 65536;

absl::Status Leases::Connect(const v1::Peer& peer, WorkerStream stream,
                             Step& step) {
  for (auto& [incarnation, lease] : leases_) {
    if (lease.peer.name() != peer.name() || incarnation == peer.incarnation())
      continue;
    if (lease.stream.has_value()) {
      return absl::AlreadyExistsError(
          absl::StrCat("a worker named ", Quoted(peer.name()),
                       " is connected already, at ", lease.peer.address()));
    }
    lease.end = absl::InfinitePast();
  }
  if (leases_.size() >= kMaxWorkers && !leases_.contains(peer.incarnation())) {
    return absl::ResourceExhaustedError(
        absl::StrCat(kMaxWorkers, " workers hold leases already"));
  }
  Lease& lease = leases_[peer.incarnation()];
  Disconnect(lease, absl::UnavailableError("the worker has attached again"),
             step);
  by_stream_[stream.id] = peer.incarnation();
  lease = {peer, step.now + kLease, std::move(stream)};
  return absl::OkStatus();
}

void Leases::Expect(const v1::Peer& peer, absl::Time now) {
  leases_.try_emplace(peer.incarnation(), Lease{peer, now + kLease});
}

Leases::Lease* Leases::Renew(uint64_t stream_id, absl::Time now) {
  const auto found = by_stream_.find(stream_id);
  if (found == by_stream_.end()) return nullptr;
  Lease& lease = leases_.at(found->second);
  lease.end = now + kLease;
  return &lease;
}

void Leases::Disconnect(Lease& lease, const absl::Status& reason, Step& step) {
  if (!lease.stream.has_value()) return;
  by_stream_.erase(lease.stream->id);
  step.outputs.push_back([close = std::move(lease.stream->close),
                          reason](const absl::Status&) { close(reason); });
  lease.stream.reset();
}

void Leases::DisconnectAll(const absl::Status& reason, Step& step) {
  for (auto& [incarnation, lease] : leases_) Disconnect(lease, reason, step);
}

std::vector<v1::Peer> Leases::TakeEnded(Step& step) {
  // Time in which the coordinator itself did not run counts against nobody.
  const absl::Duration gap = step.now - std::exchange(last_check_, step.now);
  std::vector<v1::Peer> ended;
  for (auto entry = leases_.begin(); entry != leases_.end();) {
    Lease& lease = entry->second;
    if (gap > kLease / 10)
      lease.end = std::min(lease.end + gap, step.now + kLease);
    if (lease.end > step.now) {
      ++entry;
      continue;
    }
    Disconnect(lease, absl::UnavailableError("the worker's lease has ended"),
               step);
    ended.push_back(std::move(lease.peer));
    entry = leases_.erase(entry);
  }
  return ended;
}

bool Leases::IsConnected(const std::string& incarnation) const {
  const auto found = leases_.find(incarnation);
  return found != leases_.end() && found->second.stream.has_value();
}

void Leases::Send(const std::string& incarnation,
                  std::shared_ptr<const v1::AttachResponse> message,
                  Step& step) const {
  const auto found = leases_.find(incarnation);
  if (found == leases_.end()) return;
  const std::optional<WorkerStream>& stream = found->second.stream;
  if (!stream.has_value()) return;
  step.outputs.push_back([send = stream->send, message = std::move(message)](
                             const absl::Status& durable) {
    if (durable.ok()) send(message);
  });
}

}  // namespace muster
