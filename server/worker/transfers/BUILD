load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:worker_parts"])

# Matches sends with receives, and moves their data.
muster_library(
    name = "transfers",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/dispatch",
        "//core/io",
        "//core/ops",
        "//core/runtime",
        "//core/transport/control",
        "//core/work",
        "//server/worker/ranks",
        "//server/worker/reporting",
    ],
)
