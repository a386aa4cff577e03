load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# Threads, waiting, memory budgets and large copies.
muster_library(
    name = "runtime",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = ["//core/base"],
)
