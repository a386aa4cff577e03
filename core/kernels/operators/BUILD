load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# Each file defines operators with their local kernels. Ranks link these too, to check their calls.
muster_library(
    name = "operators",
    srcs = glob(["*.cc"]),
    # A new operator starts as a copy of another, with the same private names.
    alone = glob(["*.cc"]),
    deps = [
        "//core/base",
        "//core/dispatch",
        "//core/kernels/local",
        "//core/ops",
        "//core/tensor",
        "//core/work",
    ],
    alwayslink = True,
)
