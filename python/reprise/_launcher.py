"""Usage: python _launcher.py OWNER_PID PROGRAM ARG...

Becomes the program, which gets a SIGTERM when the thread that started it ends, even by SIGKILL. This is a
script because a `preexec_fn` can deadlock in a process that has threads.
"""

import ctypes
import os
import signal
import sys

PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    owner, *command = sys.argv[1:]
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
    if os.getppid() == int(owner):  # Or it has ended already, and no signal would come.
        os.execv(command[0], command)
