# Marks the package that holds clang_tidy.bzl.
