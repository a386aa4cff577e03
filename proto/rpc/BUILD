load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "rpc",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:grpc_users"],
    deps = [
        "//core/base",
        "//proto:status",
        "//third_party:grpc",
    ],
)
