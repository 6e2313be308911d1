"""Readers of saved data: JSON, YAML and recorded bodies."""
