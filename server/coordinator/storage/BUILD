load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:coordinator_parts"])

# The storage interface, its SQLite implementation, and the journal that writes to it.
muster_library(
    name = "storage",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//core/base",
        "//core/io",
        "//server/coordinator/state/base",
        "//server/serving",
        "//third_party:sqlite3",
        "//third_party:xxhash",
    ],
)
