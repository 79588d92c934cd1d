"""Times one probing call, with its `counts()`. Usage: probe.py '[FUNCTION, ARGUMENTS, OPTIONS]'"""

import json
import sys
import time

import rawprobe

name, arguments, options = json.loads(sys.argv[1])
wants_rtts, socket_type = options.pop("rtts", False), options.pop("socket_type", None)
function = getattr(rawprobe, name)

began, cpu_before = time.perf_counter(), time.process_time()
results = function(*arguments, **options)
counts = results.counts()
seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_before

stats = results.stats
if stats.sent != len(results) or socket_type not in (None, stats.socket_type):
    sys.exit(f"not one packet a probe, on the socket asked for: {stats}")
said = {"done": counts["closed" if name == "tcp" else "answered"], "seconds": seconds}
said |= {"system_calls": stats.system_calls, "call_cpu": cpu}
if wants_rtts:
    rtts = sorted(probe.rtt for probe in results.where("answered")) or sys.exit("no reply")
    said |= {"median_rtt": rtts[len(rtts) // 2], "high_rtt": rtts[len(rtts) * 99 // 100]}
print(json.dumps(said))
