load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# The kernels that exchange data with other workers.
muster_library(
    name = "network",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/dispatch",
        "//core/kernels/local",
        "//core/ops",
        "//core/work",
        "//third_party:gloo",
        "//third_party:xxhash",
    ],
    alwayslink = True,
)
