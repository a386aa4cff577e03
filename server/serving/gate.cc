#include "server/serving/gate.h"

#include <algorithm>
#include <vector>

#include "core/base/secret.h"
#include "core/base/status.h"

namespace muster {

absl::Status Gate::Admit(absl::string_view token) const {
  if (token_.empty() || SecretsEqual(token, token_)) return absl::OkStatus();
  return absl::UnauthenticatedError(
      token.empty() ? "the server needs a token: set MUSTER_TOKEN, or send "
                      "\"authorization: Bearer TOKEN\""
                    : "the token is wrong");
}

absl::Status Gate::MayListenOn(const HostPort& address) const {
  MUSTER_ASSIGN_OR_RETURN(const std::vector<Address> addresses,
                          Address::Resolve(address));
  if (!token_.empty() || insecure_ ||
      std::all_of(addresses.begin(), addresses.end(),
                  std::mem_fn(&Address::IsLoopback)))
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("other hosts can reach ", address.ToString(),
                   ": set MUSTER_TOKEN, or pass --insecure to let anyone in"));
}

}  // namespace muster
