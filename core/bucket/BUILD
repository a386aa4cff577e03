load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# Groups gradients into buckets.
muster_library(
    name = "bucket",
    srcs = glob(["*.cc"]),
    deps = [
        "//core/base",
        "//core/tensor",
        "//core/work",
        "//include",
    ],
)
