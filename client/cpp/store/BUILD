load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:client_users"])

# The functions of muster/store.h.
muster_library(
    name = "store",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//client/cpp/common",
        "//core/base",
        "//core/protocol",
        "//include",
        "//proto:rendezvous_grpc",
        "//proto:store",
        "//proto:store_grpc",
        "//rpc",
    ],
)
