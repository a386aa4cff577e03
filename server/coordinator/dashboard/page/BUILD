# The dashboard's files as rows of a C++ array: path, content type and text.
genrule(
    name = "rows",
    srcs = glob(
        ["*"],
        exclude = ["BUILD"],
    ),
    outs = ["files.inc"],
    cmd = """
        for file in $(SRCS); do
            name=$${file##*/}
            case $$name in
                *.js) type=text/javascript ;;
                *.svg) type=image/svg+xml ;;
                *) type=text/$${name##*.} ;;
            esac
            printf '{"/%s", "%s; charset=utf-8", R"file(' "$${name#index.html}" $$type
            cat $$file
            echo ')file"},'
        done > $@
    """,
)

cc_library(
    name = "page",
    textual_hdrs = [":rows"],
    visibility = ["//server/coordinator/dashboard:__pkg__"],
)
