cc_library(
    name = "serving",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:server_users"],
    deps = [
        "//core/base",
        "//proto:descriptor_set",
        "//proto:reflection_grpc",
        "//proto/rpc",
    ],
)
