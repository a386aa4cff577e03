"""Tells bad luck, after which a step is tried again, from a mistake, which ends the job."""

import re

import muster
from muster import Code, Error

# A rank that ends the job aborts the generation with this text, so the others end too.
ENDS_THE_JOB = "the job cannot go on"

_SAME_MISTAKE_TRIES = 3
_EXCEPTION = re.compile(r"after an exception: ([\w.]+).*?(\(at \S.*?:\d+\))|aborted \(([\w.]+): ")


def _mistake_in(error: Error) -> str:
    """Returns a text that is the same whenever the same mistake causes the error, or ""."""
    if match := _EXCEPTION.search(str(error)):
        return " ".join(filter(None, match.groups()))
    if "the ranks wait for each other" in str(error):
        return "a deadlock"
    return "bad numbers" if error.code == Code.DATA_LOSS else ""


class Retries:
    """Remembers why the current step has failed. Newcomers get `history` with the state."""

    def __init__(self, max_tries: int) -> None:
        self._max_tries = max_tries
        self.history: list[str] = []

    def why_give_up(self, step: int, error: Error) -> str | None:
        """Notes a failure. Returns None if the step should be tried again."""
        if ENDS_THE_JOB in str(error):
            return ""
        if error.code in (Code.FAILED_PRECONDITION, Code.INVALID_ARGUMENT):
            return f"step {step} has a mistake that another try would repeat"
        self.history.append(mistake := _mistake_in(error))
        if mistake and self.history.count(mistake) >= _SAME_MISTAKE_TRIES:
            return f"step {step} has failed {_SAME_MISTAKE_TRIES} times in the same way"
        if len(self.history) >= self._max_tries:
            return f"step {step} has failed {len(self.history)} times, which is max_tries"
        return None


class LossCount:
    """Counts how often all ranks have died at the same step. Only the store outlives that."""

    def __init__(self, store: muster.Store, group: str, committed_step: int | None) -> None:
        self._store, self._key = store, f"elastic/{group}/losses"
        self._step = -1 if committed_step is None else committed_step

    def why_give_up(self) -> str | None:
        known = self._store.get(self._key).split() if self._store.check(self._key) else []
        count = 1 + (int(known[1]) if known[:1] == [b"%d" % self._step] else 0)
        if count < _SAME_MISTAKE_TRIES:
            self._store.set(self._key, f"{self._step} {count}")
            return None
        # Whoever runs the job again has had the chance to mend it.
        self._store.delete(self._key)
        return f"all ranks have died {count} times in step {self._step + 1}; their logs say why"

    def forget_after(self, step: int) -> bool:
        """Returns True, and forgets the count, if `step` is beyond the one that failed."""
        if step > self._step:
            self._store.delete(self._key)
        return step > self._step
