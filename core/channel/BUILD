load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "channel",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:core_users"],
    deps = [
        "//core/dispatch",
        "//proto:channel",
    ],
)
