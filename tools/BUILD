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
