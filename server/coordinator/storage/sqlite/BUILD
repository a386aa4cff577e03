load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:coordinator_parts"])

# The storage in SQLite.
muster_library(
    name = "sqlite",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/io",
        "//server/coordinator/storage",
        "//server/serving",
        "//third_party:sqlite3",
    ],
)
