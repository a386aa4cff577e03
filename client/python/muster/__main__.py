"""The `muster` command: runs the binary that is in the package."""

import os
import signal
import sys

from muster._library import BINARY


def main() -> None:
    # Python ignores these signals, and they would stay ignored after exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(BINARY, ["muster", *sys.argv[1:]])


if __name__ == "__main__":
    main()
