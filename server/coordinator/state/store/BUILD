load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:coordinator_parts"])

# The state machine of the Store service.
muster_library(
    name = "store",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//proto:storage",
        "//proto:store",
        "//server/coordinator/state/base",
        "//server/coordinator/state/rendezvous",
    ],
)
