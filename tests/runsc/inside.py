"""Runs inside gVisor: joins the test network, drops its privilege, and evaluates an expression."""

import fcntl
import json
import os
import struct
import subprocess
import sys
import threading

WIRE = 3  # a TAP device outside, which carries this sandbox's frames
_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
_EVALUATE = """
import json, rawprobe, sys
exec(sys.argv[1])
print(json.dumps(eval(sys.argv[2]), default=lambda it: it.to_dict()))
"""


def open_tap(name):
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TAP_WITHOUT_HEADER))
    return tap


def relay(source, sink):
    while True:
        os.write(sink, os.read(source, 65536))


def main(settings, before, expression):
    if commands := json.loads(settings):
        tap = open_tap("eth0")
        for ends in ((tap, WIRE), (WIRE, tap)):
            threading.Thread(target=relay, args=ends, daemon=True).start()
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
    dropped = ["setpriv", "--bounding-set=-net_admin", "--inh-caps=-net_admin"]
    return subprocess.call([*dropped, sys.executable, "-c", _EVALUATE, before, expression])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
