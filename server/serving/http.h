#ifndef MUSTER_SERVER_SERVING_HTTP_H_
#define MUSTER_SERVER_SERVING_HTTP_H_

#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/serving/authenticator.h"

namespace muster {

// An HTTP GET request, with the caller's token and what that token permits.
struct HttpRequest {
  // Returns the first value of the query parameter `name`, or "".
  std::string ValueOf(const std::string& name) const {
    const auto found = query.find(name);
    return found == query.end() ? "" : found->second;
  }

  std::string path;
  std::multimap<std::string, std::string> query;
  std::string token;
  Permissions permissions;
};

// Maps status codes to HTTP codes. Any other error becomes 503.
inline constexpr std::pair<absl::StatusCode, int> kHttpCodes[] = {
    {absl::StatusCode::kInvalidArgument, 400},
    {absl::StatusCode::kUnauthenticated, 401},
    {absl::StatusCode::kPermissionDenied, 403},
    {absl::StatusCode::kNotFound, 404}};

// Forwards a request to another server of the cluster, and returns the body of
// the response.
absl::StatusOr<std::string> HttpGet(const HostPort& server,
                                    const Authenticator& authenticator,
                                    const HttpRequest& request);

}  // namespace muster

#endif  // MUSTER_SERVER_SERVING_HTTP_H_
