"""`python -m tests.fuzz TARGET [libFuzzer flags]`. Needs `pip install atheris`."""

import json
import random
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["secondchair"]):
    from tests.fuzz.targets import SEEDS, TARGETS

ODD = (None, True, -1, 1.5, "", "x", [], [7], {}, {"type": "x"})


def mutate(data, size, seed):
    """Changed bytes are seldom JSON, so mostly change a value inside it instead."""
    chance = random.Random(seed)
    lines = list(re.finditer(rb"\{.*}", data))
    try:
        line = chance.choice(lines)
        root = json.loads(line[0])
        holder, key = chance.choice(places := list(_places(root)))
    except IndexError, ValueError, RecursionError:
        return atheris.Mutate(data, size)
    if (roll := chance.random()) < 0.15:
        return atheris.Mutate(data, size)
    other_holder, other_key = chance.choice(places)
    other = json.loads(json.dumps(other_holder[other_key]))
    if roll < 0.3:
        del holder[key]
    elif roll < 0.5 and isinstance(holder, list):
        holder.insert(key, json.loads(json.dumps(chance.choice(holder))))
    else:
        holder[key] = other if roll < 0.75 else chance.choice(ODD)
    return (data[: line.start()] + json.dumps(root).encode() + data[line.end() :])[:size]


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


name, *flags = sys.argv[1:]
with tempfile.TemporaryDirectory() as corpus:
    for number, sample in enumerate(SEEDS[name]):
        Path(corpus, str(number)).write_bytes(sample)
    atheris.Setup([sys.argv[0], corpus, *flags], TARGETS[name], custom_mutator=mutate)
    atheris.Fuzz()
