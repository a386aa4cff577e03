from datetime import timedelta

from muster._library import LONGEST_WAIT

_MILLISECOND = timedelta(milliseconds=1)


def clamp(timeout: timedelta) -> timedelta:
    """Limits a timeout to Muster's range. Programs pass huge values to mean "no timeout"."""
    return min(max(timeout, _MILLISECOND), timedelta(seconds=LONGEST_WAIT))


def milliseconds(timeout: timedelta) -> int:
    return clamp(timeout) // _MILLISECOND
