load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:worker_parts"])

# Reports works to the coordinator's ledger, and to Prometheus.
muster_library(
    name = "reporting",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/dispatch",
        "//core/io",
        "//core/message",
        "//core/ops",
        "//core/protocol",
        "//proto:workers",
        "//server/serving",
        "//server/worker/collectives",
    ],
)
