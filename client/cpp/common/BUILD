load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:client_users"])

# What groups and stores both need: the environment, the coordinator and private servers.
muster_library(
    name = "common",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/diagnosis",
        "//core/io",
        "//core/shm",
        "//proto:private_servers",
        "//proto:stack",
        "//rpc",
        "//third_party:xxhash",
    ],
)
