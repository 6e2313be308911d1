"""Runs a model's Python in memory, in a process with no files, network or environment.

A gateway worker has one `Pool`, and a turn has one `Sandbox`, whose variables last from run to run.
The interpreter is pydantic-monty. The only way out of it is the async functions that a run is
given. Everything else, the modules in `guest/` included, runs inside and under the limits.

This file imports nothing, so that a gateway that never filters never loads the interpreter.
"""
