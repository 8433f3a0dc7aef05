"""Has py-spy sample this Python from now until it exits.

Each Python of a profiled launch runs this, so it works whatever has started that Python, and in a
forked launch too. The samples go to a file of its own in the folder that bench has prepared.
"""

import atexit
import ctypes
import os
import signal

PR_SET_PTRACER = 0x59616D61
PR_SET_PTRACER_ANY = -1


def start(folder: str) -> None:
    # Many systems let a process be inspected only by its ancestors, unless it allows more.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(PR_SET_PTRACER_ANY), 0, 0, 0)
    me = os.getpid()
    with open(folder + "/rate") as rate:
        options = ["--pid", str(me), "--rate", rate.read(), "--output", f"{folder}/samples/{me}"]
    options += ["--format", "raw", "--idle", "--threads", "--nolineno"]
    reading, writing = os.pipe()
    streams = [(os.POSIX_SPAWN_DUP2, writing, it) for it in (1, 2)]
    spy = os.posix_spawn(
        folder + "/py-spy", ["py-spy", "record", *options], {}, file_actions=streams
    )
    os.close(writing)
    # It prints a line once it is sampling, or has failed.
    os.read(reading, 1)

    def stop() -> None:
        if os.getpid() == me:
            os.kill(spy, signal.SIGINT)
            while os.read(reading, 4096):
                pass

    atexit.register(stop)
