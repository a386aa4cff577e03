package(default_visibility = ["//tests:__subpackages__"])

exports_files([
    "demo.sh",
    "elastic.py",
    "elastic_chaos.py",
    "elastic_torch.py",
    "grpc_allreduce.py",
    "hello.py",
    "train_torch.py",
])

cc_binary(
    name = "train",
    srcs = [
        "fashion_mnist.cc",
        "fashion_mnist.h",
        "mlp.cc",
        "mlp.h",
        "train.cc",
    ],
    copts = ["-O3"],
    deps = [
        "//client/cpp:group",
        "//core/base",
        "//third_party:z",
    ],
)

cc_binary(
    name = "hello",
    srcs = ["hello.cc"],
    deps = ["//client/cpp:group"],
)

cc_binary(
    name = "mistake",
    srcs = ["mistake.cc"],
    deps = ["//client/cpp:group"],
)

cc_binary(
    name = "hello_c",
    srcs = [
        "hello_c.c",
        "//client/c:libmuster.so",
    ],
    deps = ["//include:c_header"],
)
