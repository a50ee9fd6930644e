"""`python lifeline.py PID` ends that process when its own input closes.

A pipe closes however its holder dies, so this tidies up even after SIGKILL.
"""

import sys
from contextlib import suppress

import psutil

if __name__ == "__main__":
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(int(sys.argv[1]))
        sys.stdin.read()
        process.terminate()
        if psutil.wait_procs([process], timeout=5)[1]:
            process.kill()
