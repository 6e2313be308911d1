"""The only turn loop.

An `Engine` lives as long as a worker and holds the upstreams, the tool classes and the keys. For
each request it makes a `Turn`, whose `History` rebuilds the executor's prompt from the public
blocks. `loop.events` then alternates rounds of the executor with runs of each `ServerTool`. Every
block that it emits goes back through the same `History`, so a later request rebuilds the same
prompts without any state here.
"""
