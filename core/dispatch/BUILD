load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "dispatch",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:core_users"],
    deps = [
        "//core/base",
        "//core/tensor",
        "//core/work",
        "//third_party:xxhash",
    ],
)
