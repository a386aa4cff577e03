# Marks the package that holds defs.bzl.
