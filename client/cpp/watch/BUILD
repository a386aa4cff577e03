load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:client_users"])

# Records the calls of another backend, for a worker that watches this process.
muster_library(
    name = "watch",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//client/cpp/common",
        "//core/base",
        "//core/protocol",
        "//core/shm",
        "//core/tensor",
        "//core/work",
        "//include:c_header",
        "//proto:channel",
    ],
)
