"""muster run -n 4 -- python hello.py"""

import numpy

import muster

group = muster.join("hello")
values = numpy.full(4, group.rank + 1, dtype=numpy.float32)
group.allreduce(values).wait()
print(f"rank {group.rank} of {group.size}: {values}\n", end="")
