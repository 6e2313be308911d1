"""The server tools that run here. A new one is a `ServerTool` class and a line in this table."""

from secondchair.catalog import load_catalog
from secondchair.config import Config
from secondchair.engine.engine import Engine
from secondchair.engine.keyring import Keyring
from secondchair.engine.tool import ServerTool
from secondchair.policy.planner import Planner
from secondchair.tools.advisor import Advisor
from secondchair.tools.code_execution import CodeExecution
from secondchair.tools.web.fetch import WebFetch
from secondchair.tools.web.search import WebSearch

TOOLS: tuple[type[ServerTool], ...] = (Advisor, WebSearch, WebFetch, CodeExecution)


def build_engine(config: Config) -> Engine:
    """An engine with every tool, to be entered with `async with`. Raises SetupError."""
    planner = Planner(config, load_catalog(config.catalog))
    return Engine(planner, Keyring.load(config), {tool.name: tool for tool in TOOLS})
