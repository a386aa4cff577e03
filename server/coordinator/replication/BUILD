load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:coordinator_parts"])

# Elects a leader among the replicas, and passes calls on to it.
muster_library(
    name = "replication",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//proto:storage",
        "//rpc",
        "//server/coordinator:options",
        "//server/coordinator/services",
        "//server/coordinator/state/base",
        "//server/coordinator/storage/etcd",
        "//server/serving",
    ],
)
