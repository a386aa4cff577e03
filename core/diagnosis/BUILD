cc_library(
    name = "diagnosis",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:core_users"],
    deps = [
        "//core/work",
        "//proto:workers",
    ],
)
