load("//tools:cc.bzl", "muster_library")

package(default_visibility = ["//:client_users"])

muster_library(
    name = "c",
    srcs = glob(["*.cc"]) + ["boundary.h"],
    deps = [
        "//client/cpp:group",
        "//client/cpp/common",
        "//client/cpp/store",
        "//client/cpp/watch",
        "//include:c_header",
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

exports_files(["exports.lds"])
