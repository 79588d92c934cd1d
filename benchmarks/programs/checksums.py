"""Usage: checksums.py ROUNDS BYTES RIVAL, where the rival is scapy or portable."""

import random
import sys

from scapy.utils import checksum as scapy_checksum
from stopwatch import in_turn, repeated

from rawprobe._wire import portable_checksum
from rawprobe.packet import checksum

data, rival = random.Random(0).randbytes(int(sys.argv[2])), sys.argv[3]
functions = {"rawprobe": checksum, rival: scapy_checksum if rival == "scapy" else portable_checksum}
right = scapy_checksum(data)
in_turn(
    {
        name: repeated("checksum(data)", right, {"checksum": function, "data": data})
        for name, function in functions.items()
    }
)
