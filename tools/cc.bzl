"""C++ libraries whose sources are compiled in batches (a "unity build").

Four fifths of the time that the compiler spends on one of our files goes into the headers of
Abseil, Protobuf and gRPC. A batch reads them once. In return, names in an anonymous namespace must
be unique within a library.
"""

# A larger batch makes a full build faster, and the build after an edit slower.
_MAX_BATCH = 12

BatchInfo = provider("The source files that one generated file consists of.", fields = ["sources"])

def _batch_impl(ctx):
    batch = ctx.actions.declare_file(ctx.label.name + ".cc")
    ctx.actions.run_shell(
        inputs = ctx.files.srcs,
        outputs = [batch],
        arguments = [source.path for source in ctx.files.srcs],
        command = 'for file; do echo "#line 1 \\"$file\\""; cat "$file"; done >' + batch.path,
        mnemonic = "CppBatch",
    )
    return [DefaultInfo(files = depset([batch])), BatchInfo(sources = ctx.files.srcs)]

cc_batch = rule(
    implementation = _batch_impl,
    doc = "Joins source files into one translation unit.",
    attrs = {"srcs": attr.label_list(allow_files = [".cc"])},
)

def muster_library(name, srcs, alone = [], testonly = None, **attributes):
    """A cc_library that compiles its sources in batches.

    Args:
      name: The library's name.
      srcs: Its sources and private headers.
      alone: Those of `srcs` that are compiled on their own.
      testonly: As for cc_library.
      **attributes: The other attributes of cc_library.
    """
    batched = [source for source in srcs if source.endswith(".cc") and source not in alone]
    count = (len(batched) + _MAX_BATCH - 1) // _MAX_BATCH
    batches = ["%s_batch%d" % (name, index) for index in range(count)]
    for index, batch in enumerate(batches):
        cc_batch(
            name = batch,
            srcs = batched[index * len(batched) // count:(index + 1) * len(batched) // count],
            testonly = testonly,
            visibility = ["//visibility:private"],
        )
    native.cc_library(
        name = name,
        srcs = batches + [source for source in srcs if source not in batched],
        # GCC takes the files of a batch for headers, in which it distrusts anonymous namespaces.
        copts = ["-Wno-subobject-linkage"],
        testonly = testonly,
        **attributes
    )
