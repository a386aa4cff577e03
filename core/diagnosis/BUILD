load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "diagnosis",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:core_users"],
    deps = [
        "//core/work",
        "//proto:workers",
    ],
)
