cc_library(
    name = "worker",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:server_users"],
    deps = [
        "//core/channel",
        "//core/kernels",
        "//core/transport",
        "//proto:workers_grpc",
        "//server/serving",
    ],
)
