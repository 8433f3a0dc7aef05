"""Notices a function that returns while another of Python's threads goes on with its work."""

from __future__ import annotations

import threading
import time

from . import Refusal

# Other threads get this long to show that they have work.
PAUSE_SECONDS = 0.0005
# A pool's thread needs a moment to go back to its queue, so less than this share of a call is no work.
MAX_LATE_SHARE = 0.25


def cpu_seconds_by_thread() -> dict[threading.Thread, float]:
    others = (it for it in threading.enumerate() if it is not threading.main_thread())
    seconds = {}
    for thread in others if hasattr(time, "clock_gettime") else ():
        try:
            # This is how Linux numbers a thread's clock. It fails cleanly for one that has ended.
            seconds[thread] = time.clock_gettime(~(thread.native_id or 0) << 3 | 6)
        except OSError:
            pass
    return seconds


class LateThreads:
    def __init__(self) -> None:
        self.calls = self.late_calls = 0
        self.at_return: dict[threading.Thread, float] = {}

    def note_return(self) -> None:
        self.at_return = cpu_seconds_by_thread()

    def look(self, call_seconds: float) -> None:
        self.calls += 1
        if self.at_return:
            time.sleep(PAUSE_SECONDS)
            now = cpu_seconds_by_thread()
            late = sum(now.get(it, float("inf")) - before for it, before in self.at_return.items())
            self.late_calls += late > MAX_LATE_SHARE * call_seconds

    def check(self) -> None:
        if 2 * self.late_calls > self.calls:
            raise Refusal(
                f"another thread went on working after {self.late_calls} of {self.calls} calls had "
                "returned, outside their time; wait for it inside the function"
            )
