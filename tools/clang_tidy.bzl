"""Runs clang-tidy as build actions, so that Bazel caches the clean files."""

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target:
        return []
    context = target[CcInfo].compilation_context
    arguments = ctx.actions.args()
    arguments.add_all(context.defines, format_each = "-D%s")
    arguments.add_all(context.quote_includes, before_each = "-iquote")
    arguments.add_all(context.system_includes, before_each = "-isystem")
    stamps = []
    for source in ctx.rule.files.srcs:
        if not source.is_source or source.extension != "cc":
            continue
        stamp = ctx.actions.declare_file("{}.tidy/{}".format(target.label.name, source.short_path))
        ctx.actions.run_shell(
            inputs = depset([source, ctx.file._config], transitive = [context.headers]),
            outputs = [stamp],
            arguments = [arguments],
            command = """
                /usr/bin/clang-tidy --quiet {source} -- -std=c++20 -DNDEBUG -Wthread-safety "$@" \\
                    >{stamp} 2>&1 || {{ cat {stamp}; exit 1; }}
            """.format(source = source.path, stamp = stamp.path),
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {"_config": attr.label(default = "//:.clang-tidy", allow_single_file = True)},
)
