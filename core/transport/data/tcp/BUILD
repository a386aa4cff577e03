load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# The data transport over TCP, with or without TLS.
muster_library(
    name = "tcp",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/io",
        "//core/runtime",
        "//core/transport/data",
    ],
)
