load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:worker_parts"])

# The interface to a rank that is attached to the worker, and the quotas of jobs.
muster_library(
    name = "ranks",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/dispatch",
        "//core/io",
        "//proto:rendezvous",
        "//proto:stack",
    ],
)
