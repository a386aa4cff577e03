load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:worker_parts"])

# Decides when and why a generation ends. It does no I/O and reads no clock.
muster_library(
    name = "failures",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/diagnosis",
        "//core/ops",
        "//core/work",
        "//proto:peer",
        "//proto:rendezvous",
    ],
)
