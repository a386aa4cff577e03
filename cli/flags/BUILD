load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:cli_parts"])

# Parses commands and their flags.
muster_library(
    name = "flags",
    srcs = glob(["*.cc"]) + [":version"],
    hdrs = glob(["*.h"]),
    # CLI11 alone takes as long to compile as a batch.
    alone = ["command.cc"],
    deps = [
        "//cli/format",
        "//client/cpp/common",
        "//core/base",
        "//core/io",
        "//server/coordinator/storage/etcd",
    ],
)

genrule(
    name = "version",
    srcs = ["//:pyproject.toml"],
    outs = ["version.h"],
    cmd = "sed -n 's/^version = /#define MUSTER_VERSION /p' $< >$@",
)
