"""What the benchmarks share.

work       the requests, and the replies that count as correct
mock       a cheap upstream. Another platform's format is one more entry in `WIRES`
relay      the floor: a relay that does nothing else
subjects   how to start each program under test. Another gateway is one more `Subject`
process    a running program, with the CPU time and memory of its whole tree
measure    CPU per request and time to first token, in interleaved repeats
table      the printed result
"""
