"""What `docker exec -i` is to a container: `launcher NAMESPACE rawprobe ARGUMENT...`."""

import os
import sys

from .hosts import enter_for_good, withhold_capabilities


def main() -> None:
    _, namespace_path, _, *arguments = sys.argv
    enter_for_good(namespace_path)
    withhold_capabilities()
    # This very copy, whatever is on the PATH.
    os.execv(sys.executable, [sys.executable, "-m", "rawprobe", *arguments])


if __name__ == "__main__":
    main()
