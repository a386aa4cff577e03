load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:client_users"])

muster_library(
    name = "c",
    srcs = glob(["*.cc"]) + ["boundary.h"],
    hdrs = ["muster.h"],
    deps = [
        "//client/cpp:environment",
        "//client/cpp:fork_guard",
        "//client/cpp:group",
        "//client/cpp:private_servers",
        "//client/cpp:store",
    ],
    alwayslink = True,
)

cc_binary(
    name = "libmuster.so",
    linkopts = [
        "-Wl,-soname,libmuster.so",
        "-Wl,--no-undefined",
        "-Wl,--version-script=$(location exports.lds)",
    ],
    linkshared = True,
    deps = [
        "exports.lds",
        ":c",
    ],
)

# For programs that link the shared library.
cc_library(
    name = "header",
    hdrs = ["muster.h"],
)

exports_files([
    "exports.lds",
    "muster.h",
])
