load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:coordinator_parts"])

# What the state machines share: steps, rows and waiting calls.
muster_library(
    name = "base",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/protocol",
        "//proto:storage",
    ],
)
