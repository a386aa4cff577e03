load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:client_parts"])

# A rank's pending works, and where their tensors are.
muster_library(
    name = "works",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//client/cpp/common",
        "//core/base",
        "//core/ops",
        "//core/shm",
        "//core/tensor",
        "//core/work",
        "//proto:channel",
    ],
)
