load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:coordinator_parts"])

# The state machine of the Rendezvous service.
muster_library(
    name = "rendezvous",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/diagnosis/model",
        "//core/ops",
        "//core/protocol",
        "//core/work",
        "//proto:rendezvous",
        "//proto:storage",
        "//proto:workers",
        "//server/coordinator/state/base",
    ],
)
