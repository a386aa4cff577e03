"""Runs clang-tidy as build actions, so that Bazel caches the clean files."""

load(":cc.bzl", "BatchInfo")

def _translation_units(rule):
    """Lists of source files that the compiler reads as one."""
    return [
        source[BatchInfo].sources if BatchInfo in source else source.files.to_list()
        for source in getattr(rule.attr, "srcs", [])
    ]

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target:
        return []
    context = target[CcInfo].compilation_context
    stamps = []
    for sources in _translation_units(ctx.rule):
        last = sources[-1]
        if not last.is_source or last.extension != "cc":
            continue
        arguments = ctx.actions.args()
        arguments.add_all(context.defines, format_each = "-D%s")
        arguments.add_all(context.includes, before_each = "-I")
        arguments.add_all(context.quote_includes, before_each = "-iquote")
        arguments.add_all(context.system_includes, before_each = "-isystem")
        arguments.add_all(sources[:-1], before_each = "-include")
        stamp = ctx.actions.declare_file("{}.tidy/{}".format(target.label.name, last.short_path))
        ctx.actions.run_shell(
            inputs = depset(sources + [ctx.file._config], transitive = [context.headers]),
            outputs = [stamp],
            arguments = [arguments],
            command = """
                {tool} --quiet {source} -- -std=c++20 -DNDEBUG -Wthread-safety "$@" \\
                    >{stamp} 2>&1 || {{ cat {stamp}; exit 1; }}
            """.format(tool = ctx.attr.clang_tidy, source = last.path, stamp = stamp.path),
            mnemonic = "ClangTidy",
            progress_message = "Linting " + last.short_path,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "clang_tidy": attr.string(doc = "The path of the program."),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    },
)
