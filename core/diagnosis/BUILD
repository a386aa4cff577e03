load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# Decides which ranks are at fault. Workers and the coordinator both use it.
muster_library(
    name = "diagnosis",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/diagnosis/model",
        "//core/protocol",
        "//core/work",
        "//proto:ledger",
        "//proto:stack",
    ],
)
