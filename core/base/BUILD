load("//tools:cc.bzl", "muster_library")

muster_library(
    name = "base",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:core_users",
        "//examples:__pkg__",
    ],
    deps = [
        "//third_party:absl",
        "//third_party:crypto",
        "//third_party:protobuf",
        "//third_party:ssl",
    ],
    alwayslink = True,
)
