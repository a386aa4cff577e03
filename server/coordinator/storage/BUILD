load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:coordinator_parts"])

# The storage interface, and the journal that writes to it.
muster_library(
    name = "storage",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//server/coordinator/state/base",
        "//third_party:xxhash",
    ],
)
