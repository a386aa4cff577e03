#include "server/serving/http.h"

#include "absl/strings/ascii.h"
#include "core/base/status.h"
#include "httplib.h"

namespace muster {

absl::StatusOr<std::string> HttpGet(const HostPort& server,
                                    const Authenticator& authenticator,
                                    const HttpRequest& request) {
  std::unique_ptr<httplib::ClientImpl> made;
  if (authenticator.tls() == nullptr) {
    made = std::make_unique<httplib::ClientImpl>(server.host, server.port);
  } else {
    auto secure =
        std::make_unique<httplib::SSLClient>(server.host, server.port);
    // httplib's own verification would also check the host name. The TLS
    // context does all the other checks.
    secure->enable_server_certificate_verification(false);
    MUSTER_RETURN_IF_ERROR(
        authenticator.tls()->Configure(secure->ssl_context()));
    made = std::move(secure);
  }
  httplib::ClientImpl& client = *made;
  client.set_connection_timeout(1);
  client.set_read_timeout(4);
  client.set_bearer_token_auth(request.token);
  const httplib::Result result = client.Get(request.path, request.query, {});
  if (!result)
    return absl::UnavailableError(server.ToString() + " does not answer");
  if (result->status == 200) return result->body;
  absl::StatusCode code = absl::StatusCode::kUnavailable;
  for (const auto& [each, number] : kHttpCodes) {
    if (number == result->status) code = each;
  }
  return absl::Status(code, absl::StripTrailingAsciiWhitespace(result->body));
}

}  // namespace muster
