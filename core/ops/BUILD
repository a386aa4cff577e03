load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# The schemas of operators, and the checks of a call against its schema.
muster_library(
    name = "ops",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/tensor",
        "//core/work",
        "//third_party:xxhash",
    ],
)
