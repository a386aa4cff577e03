package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__pkg__",
])

exports_files(["alerts.yml"])

filegroup(
    name = "chart",
    srcs = glob(["chart/**"]),
)

filegroup(
    name = "systemd",
    srcs = glob(["systemd/*"]),
)
