#ifndef MUSTER_SERVER_SERVING_REFLECTION_H_
#define MUSTER_SERVER_SERVING_REFLECTION_H_

#include <memory>
#include <string>
#include <vector>

#include "grpcpp/impl/service_type.h"

namespace muster {

// Returns a reflection service that describes `services`, the health service
// and itself. Unlike gRPC's own, it serves the protos with their comments,
// which `grpcurl describe` shows.
std::unique_ptr<grpc::Service> MakeReflectionService(
    std::vector<std::string> services);

}  // namespace muster

#endif  // MUSTER_SERVER_SERVING_REFLECTION_H_
