load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:grpc_users"])

# gRPC channels, credentials and lists of endpoints, for both clients and servers.
muster_library(
    name = "rpc",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/io",
        "//proto:status",
        "//third_party:grpc",
    ],
)
