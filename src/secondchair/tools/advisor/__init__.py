"""The advisor tool, as plain Messages calls."""

from secondchair.tools.advisor.tool import Advisor

__all__ = ["Advisor"]
