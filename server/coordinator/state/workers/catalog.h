#ifndef MUSTER_SERVER_COORDINATOR_STATE_WORKERS_CATALOG_H_
#define MUSTER_SERVER_COORDINATOR_STATE_WORKERS_CATALOG_H_

#include "absl/status/statusor.h"
#include "muster/v1/dispatch.pb.h"

namespace muster {

// These functions describe the operators and kernels that are linked into this
// program, for the Dispatch service.

v1::ListOperatorsResponse DescribeOperators();
absl::StatusOr<v1::ExplainResponse> ExplainCall(
    const v1::ExplainRequest& request);

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_WORKERS_CATALOG_H_
