load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# Converts calls and tensors to and from protos.
muster_library(
    name = "message",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/dispatch",
        "//core/ops",
        "//core/runtime",
        "//core/tensor",
        "//core/work",
        "//proto:call",
    ],
)
