load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:cli_parts"])

# Starts and supervises the processes of a job.
muster_library(
    name = "launch",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//cli/flags",
        "//client/cpp/common",
        "//core/base",
        "//core/io",
        "//core/shm",
    ],
)
