"""Dynamic filtering: the executor's code calls the web tools, and it reads what that prints."""

from secondchair.tools.code_execution.tool import CodeExecution

__all__ = ["CodeExecution"]
