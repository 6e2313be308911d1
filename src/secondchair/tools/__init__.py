"""The server tools that run here. `secondchair.registry` lists them."""

from secondchair import registry
from secondchair.catalog import load_catalog
from secondchair.config import Config
from secondchair.engine.engine import Engine
from secondchair.engine.keyring import Keyring
from secondchair.engine.tool import ServerTool
from secondchair.policy.planner import Planner

TOOLS: list[type[ServerTool]] = [
    registry.load(kind.implementation) for kind in registry.SERVER_TOOLS.values()
]


def build_engine(config: Config) -> Engine:
    """An engine with every tool, to be entered with `async with`. Raises SetupError."""
    planner = Planner(config, load_catalog(config.catalog))
    return Engine(planner, Keyring.load(config), {tool.name: tool for tool in TOOLS})
