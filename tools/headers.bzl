"""The headers that a library's users may come to include, as files."""

def _cc_headers_impl(ctx):
    return [DefaultInfo(files = ctx.attr.library[CcInfo].compilation_context.headers)]

cc_headers = rule(
    implementation = _cc_headers_impl,
    attrs = {"library": attr.label(providers = [CcInfo])},
)
