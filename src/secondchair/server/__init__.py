"""HTTP: `process` runs the workers, `gateway` routes, and `messages` relays or runs a turn."""
