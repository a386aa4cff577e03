load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# What the workers and the coordinator must both know.
muster_library(
    name = "protocol",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//proto:workers",
    ],
)
