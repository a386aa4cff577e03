cc_library(
    name = "coordination",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:core_users"],
    deps = [
        "//core/dispatch",
        "//core/message",
        "//core/transport",
        "//core/work",
        "//proto:storage",
        "//proto:store",
        "//proto:workers",
    ],
)
