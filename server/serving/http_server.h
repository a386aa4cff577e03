#ifndef MUSTER_SERVER_SERVING_HTTP_SERVER_H_
#define MUSTER_SERVER_SERVING_HTTP_SERVER_H_

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "core/io/net.h"
#include "server/serving/http.h"
#include "server/serving/metrics.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace muster {

struct Route {
  std::string path;
  std::string content_type;
  // Called on the server's threads, for any good token. It must check the pass.
  std::function<absl::StatusOr<std::string>(const HttpRequest&)> get;
};

Route MetricsRoute(std::function<Metrics()> measure);

// Answers GET requests. They pass the gate, with the token as a bearer's or as
// the password of any user. The probes need no token and no certificate:
// /healthz always succeeds, and /readyz while `ready`.
class HttpServer {
 public:
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      HostPort address, const Authenticator& authenticator,
      std::function<bool()> ready, std::vector<Route> routes);
  ~HttpServer();

  // With the port that was picked for port 0.
  const HostPort& address() const { return address_; }

 private:
  explicit HttpServer(const Authenticator& authenticator);

  HostPort address_;
  const std::unique_ptr<httplib::Server> server_;
  std::thread thread_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_SERVING_HTTP_SERVER_H_
