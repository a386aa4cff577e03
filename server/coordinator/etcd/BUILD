load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "etcd",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:server_users"],
    deps = [
        "//proto:etcd",
        "//proto:storage",
        "//proto/rpc",
        "//server/coordinator:storage",
    ],
)
