load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "bucket",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:core_users"],
    deps = ["//core/work"],
)
