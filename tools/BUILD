load(":headers.bzl", "cc_headers")

# A tar file, since the wheel's name holds the version and the processor.
genrule(
    name = "wheel",
    srcs = [
        "make_wheel.py",
        "//:pyproject.toml",
        "//cli:muster",
        "//client/c:libmuster.so",
        "//client/c:muster.h",
        "//client/python",
    ],
    outs = ["wheel.tar"],
    cmd = """
        folder=$$(mktemp -d)
        /usr/bin/python3 $(location make_wheel.py) $$folder $(location //cli:muster) \
            $(location //client/c:libmuster.so) $(location //client/c:muster.h)
        tar -cf $@ -C $$folder --mtime=2000-01-01 --owner=0 --group=0 $$(ls $$folder)
        rm -r $$folder
    """,
    visibility = ["//tests:__subpackages__"],
)

# All of the C++ and the C SDK. The wheel's library shows only the latter.
cc_binary(
    name = "libmuster.so.0",
    features = ["legacy_whole_archive"],
    linkopts = [
        "-Wl,-soname,libmuster.so.0",
        "-Wl,--no-undefined",
    ],
    linkshared = True,
    deps = ["//client/c"],
)

genrule(
    name = "deb",
    srcs = [
        "make_deb.py",
        ":headers",
        ":libmuster.so.0",
        "//:pyproject.toml",
        "//cli:muster",
        "//deploy:alerts.yml",
        "//deploy:systemd",
        "//proto:api",
    ],
    outs = ["deb.tar"],
    cmd = """
        folder=$$(mktemp -d)
        /usr/bin/python3 $(location make_deb.py) $$folder $(location //cli:muster) \
            $(location :libmuster.so.0)
        tar -cf $@ -C $$folder --mtime=2000-01-01 --owner=0 --group=0 $$(ls $$folder)
        rm -r $$folder
    """,
    visibility = ["//tests:__subpackages__"],
)

cc_headers(
    name = "headers",
    library = "//client/c",
)
