from datetime import timedelta

from muster._library import LONGEST_WAIT

_MILLISECOND = timedelta(milliseconds=1)


def clamp(timeout: timedelta) -> timedelta:
    """Brings a timeout into Muster's range. Programs say "for ever" with a huge one."""
    return min(max(timeout, _MILLISECOND), timedelta(seconds=LONGEST_WAIT))


def milliseconds(timeout: timedelta) -> int:
    return clamp(timeout) // _MILLISECOND
