#ifndef MUSTER_SERVER_SERVING_TOKEN_H_
#define MUSTER_SERVER_SERVING_TOKEN_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "muster/wire/v1/token.pb.h"

// A cluster has one shared token, which grants everything. An Ed25519 key is
// derived from it, and signs scoped tokens:
//
//   "muster1." | base64url(wire::v1::Grant | signature)
//
// Each names the public key. So a server that holds any token of the cluster
// can check all others, and only one with the shared token could make any.
namespace muster {

using Grant = wire::v1::Grant;

absl::StatusOr<std::string> MakeToken(absl::string_view shared_token,
                                      Grant grant);

// What a shared or scoped token grants, to whoever trusts its issuer. It may
// have expired.
absl::StatusOr<Grant> ReadToken(absl::string_view token);

}  // namespace muster

#endif  // MUSTER_SERVER_SERVING_TOKEN_H_
