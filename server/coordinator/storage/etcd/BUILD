load("//tools:cc.bzl", "muster_library")

package(default_visibility = [
    "//:coordinator_parts",
    "//cli/flags:__pkg__",
])

# The storage in etcd.
muster_library(
    name = "etcd",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/io",
        "//proto:etcd",
        "//rpc",
        "//server/coordinator/storage",
    ],
)
