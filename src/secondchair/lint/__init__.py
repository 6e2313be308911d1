"""`secondchair check`: the policy applied to files, with no gateway and no network.

    walk -> data/ or code/ -> subjects -> judge -> formats
            values that know    requests, tools   the policy's findings,
            where they stand    and replies       each at its place

No rule lives here. A command that runs on every commit must start at once, so each parser is
imported when the first file that needs it is met.
"""
