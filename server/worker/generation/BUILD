load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:worker_parts"])

# Connects the parts of one generation on one worker.
muster_library(
    name = "generation",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/diagnosis",
        "//core/ops",
        "//core/runtime",
        "//core/transport",
        "//core/transport/control",
        "//core/transport/data",
        "//core/work",
        "//proto:rank_status",
        "//proto:rendezvous",
        "//proto:workers",
        "//server/worker/collectives",
        "//server/worker/failures",
        "//server/worker/ranks",
        "//server/worker/reporting",
        "//server/worker/transfers",
    ],
)
