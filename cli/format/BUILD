load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:cli_parts"])

# Prints tables, tensors and traces.
muster_library(
    name = "format",
    srcs = glob(
        ["*.cc"],
        exclude = ["trace_events.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["trace_events.h"],
    ),
    deps = [
        "//core/base",
        "//core/message",
        "//proto:call",
    ],
)

cc_library(
    name = "trace_events",
    srcs = ["trace_events.cc"],
    hdrs = ["trace_events.h"],
    deps = [
        "//core/base",
        "//core/work",
        "//proto:ledger",
        "//proto:trace",
    ],
)
