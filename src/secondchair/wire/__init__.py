"""The Messages API as values: requests, blocks, events, usage and errors. No I/O."""
