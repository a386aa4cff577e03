load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# The control connections between workers, and the agreement that runs over them.
muster_library(
    name = "control",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/io",
        "//core/transport",
        "//core/transport/data",
    ],
)
