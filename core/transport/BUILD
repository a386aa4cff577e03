load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# A connection between two workers, and its handshake.
muster_library(
    name = "transport",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/io",
        "//core/protocol",
        "//proto:peer",
        "//third_party:ssl",
    ],
)
