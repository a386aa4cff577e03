# The public headers, which are the only ones that are installed. Those in muster/internal are not
# for users, but the other headers need them. The implementations are in //client and //core.
cc_library(
    name = "include",
    hdrs = glob(
        ["muster/**/*.h"],
        exclude = ["muster/muster.h"],
    ),
    strip_include_prefix = "/include",
    visibility = [
        "//client:__subpackages__",
        "//core:__subpackages__",
    ],
)

# A target of its own, so that a change to the C++ headers does not rebuild the PyTorch adapters.
cc_library(
    name = "c_header",
    hdrs = ["muster/muster.h"],
    strip_include_prefix = "/include",
    visibility = ["//:client_users"],
)

filegroup(
    name = "headers",
    srcs = glob(["muster/**/*.h"]),
    visibility = ["//tools:__pkg__"],
)

exports_files(["muster/muster.h"])
