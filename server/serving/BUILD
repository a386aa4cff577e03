load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:server_users"])

# What both servers need: gRPC and HTTP servers, tokens and metrics.
muster_library(
    name = "serving",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/io",
        "//proto:descriptor_set",
        "//proto:ledger",
        "//proto:reflection_grpc",
        "//proto:token",
        "//rpc",
        "//third_party:httplib",
        "//third_party:prometheus-cpp-core",
        "//third_party:ssl",
    ],
)
