load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# Tensors, their dtypes and shared memory.
muster_library(
    name = "tensor",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/io",
        "//core/runtime",
        "//include",
    ],
)
