load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:core_users"])

# Reductions and copies between the memory of ranks on one worker.
muster_library(
    name = "local",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    # Highway includes this file again for each instruction set.
    alone = ["simd_fold.cc"],
    deps = [
        "//core/base",
        "//core/dispatch",
        "//core/runtime",
        "//core/tensor",
        "//third_party:hwy",
    ],
)
