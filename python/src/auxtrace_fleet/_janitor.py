"""Cleans up after a worker, however that ends.

    python _janitor.py FOLDER

The worker holds the other end of standard input, and starts its children in this process's group.
"""

import os
import shutil
import signal
import sys

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.buffer.read()
    os.killpg(os.getpid(), signal.SIGTERM)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)
