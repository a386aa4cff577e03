load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:client_parts"])

# A membership over gRPC.
muster_library(
    name = "grpc",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//client/cpp/common",
        "//client/cpp/group",
        "//client/cpp/works",
        "//core/base",
        "//core/dispatch",
        "//core/message",
        "//core/work",
        "//proto:collectives_grpc",
        "//rpc",
    ],
    alwayslink = True,
)
