load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "transport",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:core_users"],
    deps = [
        "//core/base",
        "//proto:peer",
        "//third_party:gloo",
        "//third_party:ssl",
    ],
)
