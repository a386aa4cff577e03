filegroup(
    name = "python",
    srcs = glob(["muster/**/*.py"]) + [
        "_muster_plugins.py",
        "muster/py.typed",
    ],
    visibility = ["//:client_users"],
)
