cc_library(
    name = "etcd",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:server_users"],
    deps = [
        "//proto:etcd",
        "//proto:storage",
        "//proto/rpc",
        "//server/coordinator:storage",
    ],
)
