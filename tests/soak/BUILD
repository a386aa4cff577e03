cc_binary(
    name = "rank",
    testonly = True,
    srcs = ["rank.cc"],
    deps = ["//client/cpp:group"],
)

sh_test(
    name = "soak_test",
    timeout = "moderate",
    srcs = ["run.sh"],
    args = [
        "$(location //cli:muster)",
        "$(location :rank)",
        "--faults=40",
    ],
    data = [
        "hosts.py",
        "soak.py",
        ":rank",
        "//cli:muster",
    ],
)

exports_files(["hosts.py"])
