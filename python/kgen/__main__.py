"""The `kgen` command of the wheel."""

import os
import signal
import sys

from kgen._command import COMMAND, environment


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on
    os.execve(COMMAND, [str(COMMAND), *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
