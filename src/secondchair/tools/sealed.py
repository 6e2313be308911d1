"""Results that are sealed as JSON."""

import msgspec

from secondchair.engine.tool import Exchange
from secondchair.engine.turn import Turn
from secondchair.wire.errors import invalid


def unseal_as[T](shape: type[T], turn: Turn, blob: str, exchange: Exchange) -> T | None:
    """None if the blob is Anthropic's. A blob is bound to its call's id, but not to the tool."""
    plain = turn.unseal(blob, exchange)
    try:
        return None if plain is None else msgspec.json.decode(plain, type=shape)
    except msgspec.DecodeError:
        message = "this block holds encrypted content of another kind. Send it back as it came."
        raise invalid(exchange.path, message) from None
