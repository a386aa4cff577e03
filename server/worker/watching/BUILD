load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:worker_parts"])

# Reads the calls of ranks whose collectives another backend runs.
muster_library(
    name = "watching",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/io",
        "//core/ops",
        "//core/protocol",
        "//core/shm",
        "//core/tensor",
        "//core/work",
        "//proto:channel",
        "//server/worker/ranks",
        "//server/worker/ranks/shm",
        "//server/worker/reporting",
    ],
)
