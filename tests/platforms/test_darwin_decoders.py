import re
from pathlib import Path

import pytest
from c.toolchain import SOURCES, run
from platforms.builds import AS_DARWIN

CASES = Path(__file__).with_name("decoder_cases.c")
DECODERS = ["sys_darwin_packets.c", "wire_ip.c", "wire_options.c", "checksum.c"]


@pytest.mark.parametrize("case", re.findall(r"CASE\((\w+)\)", CASES.read_text()))
def test_case(case):
    run(AS_DARWIN.program("decoders", [CASES, *(SOURCES / name for name in DECODERS)]), case)
