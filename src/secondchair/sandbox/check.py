"""Whether filter code can run on this machine."""

from secondchair.config import Config
from secondchair.sandbox.pool import Pool
from secondchair.sandbox.session import Sandbox
from secondchair.wire.errors import SetupError


async def check_sandbox(config: Config) -> None:
    """Run one line in a real process, under the configured limits. Raises SetupError."""
    pool = Pool(config)
    sandbox = Sandbox(pool)
    try:
        outcome = await sandbox.run("import re\nprint(re.sub('b', '', 'abc'))")
    except (OSError, RuntimeError) as error:
        raise SetupError(
            f"filter: the sandbox cannot start: {error}. Reinstall pydantic-monty."
        ) from None
    finally:
        await sandbox.aclose()
        await pool.aclose()
    if outcome.stdout != "ac\n":
        raise SetupError(
            f"filter: a one-line program failed ({outcome.stopped or 'wrong output'})."
            " Raise the limits in [filter], or reinstall pydantic-monty."
        )
