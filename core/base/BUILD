load("//tools:cc.bzl", "muster_library")

package(default_visibility = [
    "//:core_users",
    "//examples:__pkg__",
])

# Errors, text, time, logging and byte encoding.
muster_library(
    name = "base",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//third_party:absl",
        "//third_party:crypto",
        "//third_party:protobuf",
        "//third_party:ssl",
    ],
    alwayslink = True,
)
