"""Readers of Python, TypeScript and JavaScript. The code is parsed and followed, never run."""
