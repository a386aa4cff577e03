#include "rpc/endpoints.h"

#include <algorithm>
#include <functional>
#include <future>
#include <optional>
#include <system_error>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "core/base/clock.h"
#include "grpcpp/channel.h"

namespace muster {
namespace {

constexpr absl::Duration kHeadStart = absl::Milliseconds(50);

struct Target {
  HostPort name;
  // If unset, gRPC chooses one of the name's addresses.
  std::optional<HostPort> address;
};

// Resolves `name` on a separate thread. A look-up cannot be cancelled, so after
// `deadline` the thread is left to finish by itself.
std::vector<Address> ResolveBy(const HostPort& name, absl::Time deadline) {
  if (Address::ParseNumeric(name.ToString()).ok()) return {};
  std::packaged_task look_up([name] {
    return Address::Resolve(name).value_or(std::vector<Address>());
  });
  auto found = look_up.get_future();
  try {
    std::thread(std::move(look_up)).detach();
  } catch (const std::system_error&) {
    // No thread can be started, so the look-up is left to gRPC.
    return {};
  }
  return found.wait_for(absl::ToChronoNanoseconds(deadline - Now())) ==
                 std::future_status::ready
             ? found.get()
             : std::vector<Address>();
}

// A name with at most one IPv4 and one IPv6 address counts as one replica.
void AddTargets(const HostPort& name, absl::Time deadline,
                std::vector<Target>& targets) {
  std::vector<Address> addresses = ResolveBy(name, deadline);
  const auto ipv6 = std::count_if(addresses.begin(), addresses.end(),
                                  std::mem_fn(&Address::IsIpv6));
  if (ipv6 <= 1 && std::ssize(addresses) - ipv6 <= 1)
    return targets.push_back({name});
  // DNS may shuffle the addresses, but trying them in turn needs a stable
  // order.
  std::sort(addresses.begin(), addresses.end(),
            [](const Address& a, const Address& b) {
              return a.ToHostPort().host < b.ToHostPort().host;
            });
  for (const Address& address : addresses)
    targets.push_back({name, address.ToHostPort()});
}

}  // namespace

Endpoints::Connection Endpoints::Next(absl::Duration limit) {
  const absl::Time deadline = Now() + limit;
  std::vector<Target> targets;
  for (const HostPort& name : names_) AddTargets(name, deadline, targets);
  if (targets.size() == 1)
    return {names_[0], Dial(names_[0].ToString(), options_)};

  std::vector<Connection> trials;
  for (bool hope = true;
       trials.size() < targets.size() || (hope && Now() < deadline);) {
    if (trials.size() < targets.size()) {
      const Target& target = targets[(turn_ + trials.size()) % targets.size()];
      DialOptions options = options_;
      options.impatient = pings_;
      if (target.address.has_value()) options.via = target.address->ToString();
      trials.push_back({target.name, Dial(target.name.ToString(), options),
                        /*is_one_of_several=*/true});
    }
    hope = false;
    const absl::Duration share = kHeadStart / std::ssize(trials);
    for (size_t i = 0; i < trials.size(); ++i) {
      grpc::Channel& channel = *trials[i].channel;
      const auto until = absl::ToChronoTime(absl::Now() + share);
      grpc_connectivity_state state = channel.GetState(true);
      while (state < GRPC_CHANNEL_READY &&
             channel.WaitForStateChange(state, until))
        state = channel.GetState(true);
      hope |= state < GRPC_CHANNEL_READY;
      if (state != GRPC_CHANNEL_READY) continue;
      turn_ += i + 1;
      return trials[i];
    }
  }
  ++turn_;
  return trials[0];
}

absl::Status NotACoordinator(const HostPort& name) {
  return absl::UnimplementedError(absl::StrCat(
      name.ToString(),
      " is not a coordinator: the server there does not know this call, so it "
      "may be a worker or an older release; give the address that the "
      "coordinator prints as it starts, by default with port 7400"));
}

}  // namespace muster
