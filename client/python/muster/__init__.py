"""Collectives that give the exact answer, or an error that names the rank at fault.

    group = muster.join("train")
    group.allreduce(array, op="avg").wait()

PyTorch programs do not need to import this package. They call `init_process_group("muster")`.
"""

import pkgutil

from muster._errors import Code, Error, StillPending
from muster._group import Group, join
from muster._shared import shared_array
from muster._store import Store
from muster._work import Work

# Stubs that are generated from Muster's protos are in the package muster.v1.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = ["Code", "Error", "Group", "StillPending", "Store", "Work", "join", "shared_array"]
