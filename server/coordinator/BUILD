load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:server_users"])

# Starts a coordinator, alone or as a replica.
muster_library(
    name = "coordinator",
    srcs = glob(["*.cc"]),
    hdrs = glob(
        ["*.h"],
        exclude = ["options.h"],
    ),
    deps = [
        ":options",
        "//core/kernels",
        "//server/coordinator/dashboard",
        "//server/coordinator/replication",
        "//server/coordinator/services",
        "//server/coordinator/storage/sqlite",
        "//server/serving",
    ],
)

cc_library(
    name = "options",
    hdrs = ["options.h"],
    deps = [
        "//core/io",
        "//server/coordinator/state/base",
        "//server/coordinator/storage/etcd",
        "//server/serving",
    ],
)
