load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# The interface for moving tensor data between workers, and Gloo's adapter to it.
muster_library(
    name = "data",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/transport",
        "//third_party:gloo",
    ],
)
