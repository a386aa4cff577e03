load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:coordinator_parts"])

# Runs the state machines with a real clock, locks and storage, and looks for stalled jobs.
muster_library(
    name = "runtime",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/diagnosis",
        "//core/io",
        "//core/protocol",
        "//server/coordinator/state",
        "//server/coordinator/state/ledger",
        "//server/coordinator/storage",
    ],
)
