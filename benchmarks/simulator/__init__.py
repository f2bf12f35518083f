"""Run the kernels' sm_90 machine code on the host, and count what an H100 would have to do.

It shows values, alignment and the amount of work. It shows nothing of latency, caches, races or
streams, so its figures are never measurements.

NVIDIA does not document these instructions: trust one only where results equal the reference's.
A missing one raises, with its name. To add it, write a method of that name in `integers.py`,
`floats.py`, `moves.py` or `memory.py`.
"""
