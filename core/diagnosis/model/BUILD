load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# The engine's input, and the graph of who waits for whom.
muster_library(
    name = "model",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/protocol",
        "//core/work",
        "//proto:workers",
    ],
)
