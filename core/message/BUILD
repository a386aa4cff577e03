load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "message",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:core_users"],
    deps = [
        "//core/dispatch",
        "//proto:call",
    ],
)
