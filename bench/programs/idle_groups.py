"""Joins a hundred groups, uses each once, says so, and then waits for the end of its input."""

import sys

import numpy

import muster

groups = [muster.join(f"group {number}") for number in range(100)]
for number, group in enumerate(groups):
    group.allreduce(numpy.ones(20_000 if number % 2 else 4, numpy.float32)).wait()
print("idle", flush=True)
sys.stdin.read()
