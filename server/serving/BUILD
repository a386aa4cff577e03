load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "serving",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:server_users"],
    deps = [
        "//core/base",
        "//proto:descriptor_set",
        "//proto:ledger",
        "//proto:reflection_grpc",
        "//proto:token",
        "//proto/rpc",
        "//third_party:httplib",
        "//third_party:prometheus-cpp-core",
        "//third_party:ssl",
    ],
)
