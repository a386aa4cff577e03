# All the kernels, as a worker needs them.
cc_library(
    name = "kernels",
    visibility = ["//:core_users"],
    deps = [
        "//core/kernels/network",
        "//core/kernels/operators",
        "//core/kernels/staging",
    ],
)
