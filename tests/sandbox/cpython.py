"""The same program on the Python that runs the tests."""

import ast
import inspect
import io
from contextlib import redirect_stdout


async def on_cpython(code, variables):
    """What it prints, and its return code. `variables` carries over, as a sandbox's do."""
    with redirect_stdout(io.StringIO()) as stdout:
        try:
            program = compile(code, "<run>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(running := eval(program, variables)):
                await running
        except Exception:
            return stdout.getvalue(), 1
    return stdout.getvalue(), 0
