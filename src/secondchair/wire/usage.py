"""Token counts, as the API reports them."""

from secondchair.wire.codec import Json

COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def restate(usage: Json, later: object) -> None:
    """Within one model call, a later report replaces an earlier one, field by field."""
    if isinstance(later, dict):
        for key, value in later.items():
            if value is not None:
                usage[key] = value


def add(total: Json, usage: Json) -> None:
    """Across model calls, counts add up at any depth, and labels such as the tier are the last."""
    for key, value in usage.items():
        known = total.get(key)
        if isinstance(value, dict):
            total[key] = known = known if isinstance(known, dict) else {}
            add(known, value)
        elif isinstance(value, int) and isinstance(known, int):
            total[key] = known + value
        elif value is not None and key != "iterations":
            total[key] = value


def iteration(kind: str, usage: Json) -> Json:
    """One model call as an entry of `usage.iterations`."""
    entry: Json = {key: usage.get(key) or 0 for key in COUNTS}
    entry["cache_creation"] = usage.get("cache_creation") or {
        "ephemeral_5m_input_tokens": entry["cache_creation_input_tokens"],
        "ephemeral_1h_input_tokens": 0,
    }
    entry["type"] = kind
    return entry
