load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "work",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:core_users"],
    deps = [
        "//core/base",
        "//core/tensor",
        "//proto:common",
    ],
)
