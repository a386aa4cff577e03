load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:worker_parts"])

# Ranks that use the Collectives service.
muster_library(
    name = "grpc",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/io",
        "//core/message",
        "//core/protocol",
        "//core/runtime",
        "//core/shm",
        "//core/work",
        "//proto:collectives",
        "//proto:collectives_grpc",
        "//proto:workers",
        "//rpc",
        "//server/serving",
        "//server/worker/generation",
        "//server/worker/ranks",
        "//third_party:xxhash",
    ],
)
