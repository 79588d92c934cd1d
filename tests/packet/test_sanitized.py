"""A read past the end of Python bytes goes unseen, so the cuts also run under sanitizers."""

import subprocess
from pathlib import Path

from packet.samples import SAMPLES, mutations

HERE = Path(__file__).parent
SOURCES = HERE.parent.parent / "csrc"


def test_no_cut_of_any_layer_is_read_past_its_end(tmp_path):
    sources = SOURCES.glob("wire/*.c")
    drivers = [HERE / "replay.c", HERE.parent / "fuzz" / "parse_fuzz.c"]
    flags = ["-std=c11", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    program = tmp_path / "replay"
    subprocess.run(["gcc", *flags, f"-I{SOURCES}", *sources, *drivers, "-o", program], check=True)

    layers = [bytes(layer) for packet in SAMPLES.values() for layer in packet.layers]
    inputs = layers + [mutant for data in layers for mutant in mutations(data, 20)]
    stream = b"".join(len(data).to_bytes(2) + data for data in inputs)
    done = subprocess.run(program, input=stream, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    assert int(done.stdout) == sum(len(data) + 1 for data in inputs)
