load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# The event loop, sockets and TLS.
muster_library(
    name = "io",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/runtime",
        "//include",
        "//third_party:ssl",
    ],
)
