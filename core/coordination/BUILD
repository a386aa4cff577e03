load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "coordination",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:core_users"],
    deps = [
        "//core/diagnosis",
        "//core/dispatch",
        "//core/message",
        "//core/transport",
        "//core/work",
        "//proto:dashboard",
        "//proto:storage",
        "//proto:store",
        "//proto:workers",
    ],
)
