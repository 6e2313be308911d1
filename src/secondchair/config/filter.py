"""`[filter]`: the limits of one run of the model's filter code."""

from secondchair.config.section import Count, Seconds, Section


class FilterSettings(Section, frozen=True):
    cpu_seconds: Seconds = 10
    memory_bytes: Count = 256 * 1024 * 1024
    output_bytes: Count = 64 * 1024
