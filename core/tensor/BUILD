load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "tensor",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:core_users"],
    deps = ["//core/base"],
)
