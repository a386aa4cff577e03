#ifndef MUSTER_SERVER_SERVING_HTTP_SERVER_H_
#define MUSTER_SERVER_SERVING_HTTP_SERVER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/net.h"
#include "server/serving/gate.h"
#include "server/serving/metrics.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace muster {

struct Route {
  using Query = std::multimap<std::string, std::string>;

  std::string path;
  std::string content_type;
  // Called on the server's threads.
  std::function<absl::StatusOr<std::string>(const Query&)> get;
};

Route MetricsRoute(std::function<Metrics()> measure);

// Answers GET requests. All but /healthz pass the gate, with the token as a
// bearer's or as the password of any user.
class HttpServer {
 public:
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      HostPort address, const Gate& gate, std::vector<Route> routes);
  ~HttpServer();

  // With the port that was picked for port 0.
  const HostPort& address() const { return address_; }

 private:
  HttpServer();

  HostPort address_;
  const std::unique_ptr<httplib::Server> server_;
  std::thread thread_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_SERVING_HTTP_SERVER_H_
