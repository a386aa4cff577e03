load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# Chooses the kernels for a collective, and runs them.
muster_library(
    name = "dispatch",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/ops",
        "//core/runtime",
        "//core/work",
    ],
)
