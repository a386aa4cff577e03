load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:client_users"])

# The functions of muster/group.h.
muster_library(
    name = "group",
    srcs = glob(["*.cc"]),
    deps = [
        "//client/cpp/common",
        "//client/cpp/group",
        "//client/cpp/grpc",
        "//client/cpp/shm",
        "//core/base",
        "//core/bucket",
        "//core/dispatch",
        "//core/kernels/operators",
        "//core/ops",
        "//include",
    ],
)

alias(
    name = "store",
    actual = "//client/cpp/store",
)
