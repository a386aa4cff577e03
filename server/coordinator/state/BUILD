load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:coordinator_parts"])

# All the stored state machines together.
muster_library(
    name = "state",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/work",
        "//server/coordinator/state/rendezvous",
        "//server/coordinator/state/store",
        "//server/coordinator/state/workers",
    ],
)
