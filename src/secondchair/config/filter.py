"""`[filter]`: the limits of the model's filter code."""

from secondchair.config.section import Count, FiniteSeconds, Section


class FilterSettings(Section, frozen=True):
    cpu_seconds: FiniteSeconds = 10
    wall_seconds: FiniteSeconds = 90
    """A whole run, with the time that it waits for its web calls."""
    memory_bytes: Count = 256 * 1024 * 1024
    output_bytes: Count = 64 * 1024
    max_calls: Count = 50
    """Web calls in one run. `max_uses` is optional, and a loop needs no model to go round."""
    max_processes: Count = 256
    """Turns that may hold a sandbox at once, in each gateway worker."""
