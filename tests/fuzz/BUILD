package(default_testonly = True)

TARGETS = {
    "peer": [
        "//core/transport/control",
        "//core/transport/data",
        "//core/transport/data/tcp",
    ],
    "ring": ["//server/worker/ranks/shm:rank_channel"],
    "tensor": [],
}

cc_library(
    name = "samples",
    srcs = ["samples.cc"],
    hdrs = [
        "samples.h",
        "target.h",
    ],
    deps = [
        "//core/kernels",
        "//core/message",
    ],
)

cc_library(
    name = "libfuzzer",
    srcs = ["libfuzzer.cc"],
    deps = [":samples"],
    alwayslink = True,
)

cc_library(
    name = "mutations",
    srcs = ["mutations.cc"],
    deps = [
        ":samples",
        "//third_party:gtest",
    ],
    alwayslink = True,
)

[
    (
        cc_library(
            name = name,
            srcs = [name + "_target.cc"],
            deps = deps + [":samples"],
            alwayslink = True,
        ),
        cc_test(
            name = name + "_test",
            timeout = "short",
            deps = [
                name,
                ":mutations",
            ],
        ),
        # Built by `./dev fuzz`, with Clang.
        cc_binary(
            name = name + "_fuzzer",
            linkopts = ["-fsanitize=fuzzer"],
            tags = ["manual"],
            deps = [
                name,
                ":libfuzzer",
            ],
        ),
    )
    for name, deps in TARGETS.items()
]
