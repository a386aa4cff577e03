load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# Works, futures, callbacks and faults.
muster_library(
    name = "work",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/runtime",
        "//include",
        "//proto:common",
    ],
)
