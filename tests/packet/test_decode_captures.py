"""`rawprobe decode` on pcap and pcapng files."""

import gzip
import json
import random
import struct
import subprocess
import sys

import pytest
from lab import RAWPROBE
from packet.samples import PROBE6, SYN
from scapy.layers.inet import IP
from scapy.layers.l2 import CookedLinux, CookedLinuxV2, Dot1Q, Ether, Loopback
from scapy.utils import PcapNgWriter, wrpcap

TIME, CLOCK = 1700000000.25, "2023-11-14T22:13:20.250000Z"
ETHERNET = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


def pcap(*frames, link_type=101, order="<", magic=0xA1B2C3D4, fraction=250_000):
    header = struct.pack(f"{order}IHHIIII", magic, 2, 4, 0, 0, 65535, link_type)
    return header + b"".join(
        struct.pack(f"{order}4I", int(TIME), fraction, len(f), len(f)) + bytes(f) for f in frames
    )


def block(kind, layout, *values, data=b"", options=(), order="<"):
    body = struct.pack(order + layout, *values) + bytes(data) + bytes(-len(data) % 4)
    for code, value in options:
        body += struct.pack(f"{order}HH", code, len(value)) + value + bytes(-len(value) % 4)
    size = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + size + body + size


def section(**more):
    return block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1, **more)


def interface(link_type, **more):
    return block(1, "HHI", link_type, 0, 0, **more)


def packet_block(frame, index=0, ticks=int(TIME * 10**6), **more):
    return block(6, "5I", index, *divmod(ticks, 2**32), len(frame), len(frame), data=frame, **more)


PCAP = pcap(SYN, PROBE6)
PCAPNG = section() + interface(101) + packet_block(SYN) + packet_block(PROBE6)
LINES = [f"  1  {CLOCK}  {SYN}\n", f"  2  {CLOCK}  {PROBE6}\n"]


@pytest.fixture
def saved(tmp_path):
    def saved(data):
        (tmp_path / "capture").write_bytes(data)
        return tmp_path / "capture"

    return saved


def records(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("is_pcapng", [False, True])
@pytest.mark.parametrize(
    ("header", "link"),
    [
        (None, "raw"),
        (ETHERNET, "ethernet"),
        (ETHERNET / Dot1Q(vlan=7), "ethernet"),
        (Loopback(type=2), "loopback"),
        (CookedLinux(), "sll"),
        (CookedLinuxV2(), "sll2"),
    ],
    ids=["raw", "ethernet", "vlan", "loopback", "sll", "sll2"],
)
def test_what_scapy_writes(decode, tmp_path, is_pcapng, header, link):
    frame = IP(bytes(SYN)) if header is None else header / IP(bytes(SYN))
    frame.time, path = TIME, str(tmp_path / "capture")
    if is_pcapng:
        with PcapNgWriter(path) as writer:
            writer.write(frame)
    else:
        wrpcap(path, frame)
    assert records(decode(path, "--format", "jsonl")[1]) == [
        {
            "number": 1,
            "time": TIME,
            "length": len(frame),
            "link": link,
            "vlans": [7] if Dot1Q in frame else [],
            "summary": str(SYN),
            "packet": SYN.to_dict(),
            "error": None,
        }
    ]


@pytest.mark.parametrize(
    "data",
    [
        PCAP,
        pcap(SYN, PROBE6, order=">"),
        pcap(SYN, PROBE6, magic=0xA1B23C4D, fraction=250_000_000),
        pcap(b"\0\0\0\2" + bytes(SYN), b"\0\0\0\x18" + bytes(PROBE6), link_type=108),
        PCAPNG,
        gzip.compress(PCAP),
        gzip.compress(PCAPNG),
    ],
    ids=["pcap", "big-endian", "nanoseconds", "loop", "pcapng", "pcap.gz", "pcapng.gz"],
)
def test_each_format_gives_the_same_lines(decode, saved, data):
    assert decode(saved(data)) == (0, "".join(LINES), "")


def test_each_pcapng_interface_and_section_has_its_own_link_type_and_clock(decode, saved):
    framed, big = bytes(ETHERNET / IP(bytes(SYN))), {"order": ">"}
    blocks = [
        section(),
        interface(101),
        interface(1, options=[(9, b"\x82"), (14, struct.pack("<q", int(TIME)))]),
        packet_block(framed, index=1, ticks=1, options=[(1, b"a comment in \xff")]),
        block(5, "3I", 0, 0, 0),
        block(3, "I", len(PROBE6), data=PROBE6),
        section(**big),
        interface(1, options=[(9, b"\x09")], **big),
        packet_block(framed, ticks=int(TIME * 4) * 250_000_000, **big),
        block(2, "HH4I", 0, 0, 0, 10**9, len(framed), len(framed), data=framed, **big),
    ]
    found = records(decode(saved(b"".join(blocks)), "--format", "jsonl")[1])
    assert [(record["time"], record["packet"]) for record in found] == [
        (TIME, SYN.to_dict()),
        (None, PROBE6.to_dict()),
        (TIME, SYN.to_dict()),
        (1.0, SYN.to_dict()),
    ]


def test_a_time_beyond_the_calendar_is_shown_as_a_number(decode, saved):
    data = section() + interface(101, options=[(9, b"\0")]) + packet_block(SYN, ticks=2**60)
    assert decode(saved(data))[1] == f"  1  {2**60}.000000  {SYN}\n"


def test_a_frame_that_cannot_be_decoded_does_not_stop_the_rest(decode, saved):
    status, out, _ = decode(saved(pcap(b"\x45", PROBE6)), "--fields")
    first = f"  1  {CLOCK}  1 byte, the IPv4 header is cut off at byte 1\n"
    assert (status, out) == (0, f"{first}{LINES[1]}\n{PROBE6.describe()}\n\n")


def test_an_unknown_link_type_is_named_and_can_be_overridden(decode, saved):
    path = saved(pcap(SYN, link_type=147))
    assert "44 bytes, link type 147 is none of raw, ethernet" in decode(path)[1]
    assert decode(path, "--link", "raw")[1] == LINES[0]


def test_an_empty_capture(decode, saved):
    status, out, err = decode(saved(pcap()), "--format", "json")
    assert (status, json.loads(out), err) == (0, [], "The capture holds no packets.\n")


@pytest.mark.parametrize(
    ("whole", "ends"), [(PCAP, (24, 84)), (PCAPNG, (28, 48, 124))], ids=["pcap", "pcapng"]
)
def test_a_file_cut_at_any_length_gives_its_whole_packets_and_a_message(decode, saved, whole, ends):
    for length in range(4, len(whole)):
        status, out, err = decode(saved(whole[:length]))
        assert out == (LINES[0] if length >= ends[-1] else "")
        assert (status, "it is cut short" in err) == ((0, False) if length in ends else (2, True))


def test_json_stays_whole_when_the_file_is_not(decode, saved):
    status, out, err = decode(saved(PCAP[:-1]), "--format", "json")
    assert (status, [record["summary"] for record in json.loads(out)]) == (2, [str(SYN)])
    assert err.endswith("capture after 1 packet: it is cut short\n")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pcap() + struct.pack("<4I", 0, 0, 2**32 - 1, 0), "a length of 4,294,967,295 bytes"),
        (section() + struct.pack("<3I", 6, 0, 0), "a length of 0 bytes"),
        (PCAPNG[:8] + bytes(4) + PCAPNG[12:], "a section states no byte order"),
        (section()[:-1] + b"\1", "the two lengths of a block differ"),
        (section() + packet_block(SYN), "interface 0 is not described"),
        (section() + block(1, ""), "a block cannot be decoded"),
        (section() + interface(1) + block(6, "5I", 0, 0, 0, 9, 9), "longer than its block"),
        (gzip.compress(PCAP)[:20], "it is cut short"),
        (b"\x1f\x8b" + bytes(20), "its compression is damaged"),
        (bytes(SYN), "neither text nor a pcap or pcapng file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(decode, saved, data, message):
    status, out, err = decode(saved(data))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize("whole", [PCAP, PCAPNG], ids=["pcap", "pcapng"])
def test_no_damage_gives_a_traceback(decode, saved, whole):
    maker, statuses = random.Random(7), set()
    for _ in range(300):
        data = bytearray(whole)
        for _ in range(maker.randint(1, 4)):
            data[maker.randrange(len(data))] = maker.choice(
                [0, 1, 3, 12, 255, maker.randrange(256)]
            )
        status, _, err = decode(saved(data))
        statuses.add(status)
        assert err.count("\n") <= 1, data.hex()
    assert statuses == {0, 2}


def test_without_dpkt_the_extra_is_named_and_hex_still_works(decode, saved, monkeypatch):
    for name in ("dpkt", "dpkt.pcap", "dpkt.pcapng"):
        monkeypatch.setitem(sys.modules, name, None)
    for data in (PCAP, PCAPNG):
        status, out, err = decode(saved(data))
        assert (status, out, err.count("\n")) == (3, "", 1)
        assert "[pcap] extra: pip install dpkt" in err
    assert decode(bytes(SYN).hex())[0] == 0


def test_a_live_capture_is_shown_as_it_comes_and_a_reader_may_leave():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*RAWPROBE, "decode", "-"], bufsize=0, **pipes) as process:
        process.stdin.write(pcap(SYN))
        assert process.stdout.readline().decode() == LINES[0]
        process.stdout.close()
        process.stdin.write(PCAP[24:])
        process.stdin.close()
        assert process.stderr.read() == b""


def test_head_is_quiet(saved):
    path = saved(pcap(*[SYN] * 3000))
    command = ["sh", "-c", '"$@" | head -1', "sh", *RAWPROBE, "decode", path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == (LINES[0], "")
