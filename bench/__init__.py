"""Benchmarks. Each module here is one, and prints ratios against a baseline from the same run.

python -m bench            all of them
python -m bench.gateway    one; --help lists its options

`rig/` holds what they share.
"""
