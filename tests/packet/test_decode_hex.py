"""`rawprobe decode` on hex, in the layouts that tools print."""

import json
import random
import subprocess

import pytest
from lab import RAWPROBE
from packet.samples import PROBE6, SYN, V4

from rawprobe._decode.hex_text import frames_in
from rawprobe.packet import UDP, PacketError

# The last row's text column reads as hex, and there are rows that repeat.
TRICKY = bytes(V4 / UDP() / (b"a |b" + bytes(64) + b"cafe beef"))
MACS = bytes.fromhex("020000000001 020000000002")


def rows(data, size=16):
    return [(at, data[at : at + size]) for at in range(0, len(data), size)]


def shown(row, space=" ", other="."):
    return "".join(space if b == 32 else chr(b) if 32 < b < 127 else other for b in row)


def halves(row):
    return f"{row[:8].hex(' ')}  {row[8:].hex(' ')}"


def dump(layout):
    return lambda data: "".join(layout(at, row) + "\n" for at, row in rows(data))


def tcpdump(layout):
    return lambda data: "12:00:00.000000 IP 192.0.2.1.1 > 198.18.0.9.2: UDP\n" + dump(layout)(data)


def squeezed(layout):
    """Repeated rows become *, and the length ends it."""

    def text(data, offset):
        lines, previous = [], None
        for at, row in rows(data):
            if row != previous:
                lines.append(f"{at:{offset}} {layout(row)}")
            elif lines[-1] != "*":
                lines.append("*")
            previous = row
        return "\n".join([*lines, f"{len(data):{offset}}\n"])

    return text


def swapped(row):
    return " ".join(word[::-1].hex().zfill(4) for _, word in rows(row, 2))


xxd = dump(lambda at, row: f"{at:08x}: {row.hex(' ', -2):<39}  {shown(row)}")
DUMPS = {
    "tcpdump -x": tcpdump(lambda at, row: f"\t0x{at:04x}:  {row.hex(' ', -2)}"),
    "tcpdump -X": tcpdump(lambda at, r: f"\t0x{at:04x}:  {r.hex(' ', -2):<39}  {shown(r, '.')}"),
    "xxd": xxd,
    "wireshark": dump(lambda at, row: f"{at:04x}   {row.hex(' '):<47}   {shown(row, other='·')}"),
    "wireshark, hex only": dump(lambda at, row: f"{at:04x}   {row.hex(' ')}"),
    "wireshark, in halves": dump(lambda at, row: f"{at:04x}  {halves(row):<48}   {shown(row)}"),
    "hexdump -C": lambda data: squeezed(lambda r: f" {halves(r):<48}  |{shown(r)}|")(data, "08x"),
    "hexdump": lambda data: squeezed(swapped)(data, "07x"),
    "od -tx1": lambda data: squeezed(lambda row: row.hex(" "))(data, "07o"),
    "od -Ax -tx1z": lambda data: squeezed(lambda r: f"{r.hex(' '):<47}  >{shown(r)}<")(data, "06x"),
}
BARE = {
    "stream": bytes.hex,
    "upper case": lambda data: f"0X{data.hex().upper()}",
    "spaces": lambda data: data.hex(" "),
    "words": lambda data: data.hex(" ", -2),
    "no-break spaces": lambda data: data.hex(" ").replace(" ", "\xa0"),
    "colons": lambda data: data.hex(":"),
    "short colons": lambda data: ":".join(f"{b:x}" for b in data),
    "dashes": lambda data: data.hex("-"),
    "escapes": lambda data: '"' + "".join(f"\\x{b:02x}" for b in data) + '"',
    "list": lambda data: f"[{', '.join(map(hex, data))}]",
    "python": repr,
    "xxd -p": lambda data: "\n".join(row.hex() for _, row in rows(data, 30)),
    "double spaced": lambda data: "\n\n".join(row.hex() for _, row in rows(data)),
    "markdown": lambda data: f"```text\n{data.hex()}  # from the log\n```\n",
    "c array": lambda data: (
        "/* Frame */\nstatic const unsigned char pkt1[9] = {\n"
        + "".join(f"{', '.join(map(hex, row))}, /* {shown(row)} */\n" for _, row in rows(data, 8))
        + "};\n"
    ),
}
LAYOUTS = DUMPS | BARE


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_bytes(name):
    maker = random.Random(name)
    alphabet = b"abcdef0123456789 .|<>*/#=\0\xff"
    payloads = [bytes(maker.choices(alphabet, k=size)) for size in range(70)]
    for data in [TRICKY, bytes(PROBE6), *(bytes(V4 / UDP() / payload) for payload in payloads)]:
        text = LAYOUTS[name](data)
        if name == "c array" and b"*/" in data:
            continue
        assert list(frames_in(text)) == [data], text
        if name != "python":
            assert list(frames_in(text.replace("\n", "\r\n"))) == [data], text


def test_a_dump_survives_a_chat_that_collapses_its_spaces():
    data = bytes(V4 / UDP() / b"some words")
    text = "\n".join(" ".join(line.split()) for line in xxd(data).splitlines())
    assert list(frames_in(text)) == [data]


@pytest.mark.parametrize("name", [*DUMPS, "stream", "colons", "xxd -p"])
def test_several_packets(name):
    packets = [bytes(SYN), TRICKY, bytes(PROBE6)]
    between = "\n\n" if name == "xxd -p" else "\n"
    assert list(frames_in(between.join(map(LAYOUTS[name], packets)))) == packets


def test_a_dump_may_start_part_way_into_a_file():
    text = dump(lambda at, row: f"{at + 40:08x}: {row.hex(' ', -2)}")(TRICKY)
    assert list(frames_in(text)) == [TRICKY]


def test_offsets_may_outgrow_their_width_and_other_numbers_are_ignored():
    data = bytes(range(256)) * 257
    assert list(frames_in(DUMPS["tcpdump -x"](data) + "123456\n")) == [data]


def test_bare_hex_that_starts_with_zeros_is_no_dump():
    frame = bytes(12) + b"\x08\0" + bytes(SYN)
    for size in (2, 4):
        assert list(frames_in(frame.hex(" ", -size))) == [frame]


@pytest.mark.parametrize(
    ("header", "link", "vlans"),
    [
        (b"", "raw", []),
        (MACS + b"TYPE", "ethernet", []),
        (b"\x45\0\0\x20\0\0" + bytes(6) + b"TYPE", "ethernet", []),
        (b"\x60\0\0\0\0\1" + bytes(6) + b"TYPE", "ethernet", []),
        (MACS + b"\x88\xa8\xe0\x05\x81\x00\x00\x07TYPE", "ethernet", [5, 7]),
        (b"\0\0\0\1\0\6" + MACS[:8] + b"TYPE", "sll", []),
        (b"TYPE\0\0\0\0\0\2\0\1\0\6" + MACS[:8], "sll2", []),
        (b"FAMILY\0\0\0", "loopback", []),
        (b"\0\0\0FAMILY", "loopback", []),
    ],
)
def test_the_link_header_is_recognised(decode, header, link, vlans):
    for packet, ethertype, family in ((SYN, b"\x08\0", b"\2"), (PROBE6, b"\x86\xdd", b"\x1e")):
        frame = header.replace(b"TYPE", ethertype).replace(b"FAMILY", family) + bytes(packet)
        for told in ([], ["--link", link]):
            (found,) = json.loads(decode(frame.hex(), "--format", "json", *told)[1])
            assert (found["link"], found["vlans"], found["packet"]) == (
                link,
                vlans,
                packet.to_dict(),
            )


def test_an_ipv6_address_that_looks_like_an_ethertype_does_not_mislead(decode):
    packet = PROBE6.replace(src="2001:db8:86dd:6000::1")
    assert decode(bytes(packet).hex(), "--no-fields") == (0, f"{packet}\n", "")


def test_a_lone_packet_is_shown_field_by_field(decode):
    assert decode(*bytes(SYN).hex(" ").split()) == (0, f"{SYN}\n\n{SYN.describe()}\n", "")


def test_several_are_summarised_and_what_is_not_ip_is_named(decode):
    text = "".join(
        map(xxd, [MACS + b"\x08\x06" + bytes(28), MACS + b"\x81\0\0\7\x08\0" + bytes(SYN)])
    )
    assert decode(text) == (0, f"  1  42 bytes, not IP: ARP\n  2  VLAN 7  {SYN}\n", "")
    assert SYN.describe() in decode(text, "--fields")[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_of_hex(decode, tmp_path, encoding):
    (tmp_path / "dump").write_text(DUMPS["wireshark"](bytes(SYN)), encoding)
    assert decode(tmp_path / "dump", "--no-fields") == (0, f"{SYN}\n", "")


def test_standard_input():
    command = [*RAWPROBE, "decode", "-", "--no-fields"]
    done = subprocess.run(command, input=xxd(bytes(SYN)), capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{SYN}\n", "")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["45000"], "there are 5 hex digits, an odd number"),
        (["45 00 zz"], "'zz' is not hex"),
        (["4500\n00\x1b[2J"], "'00\\x1b' in line 2 is not hex"),
        ([""], "it holds no hex"),
        (["b'\\x45"], "is not a whole Python bytes literal"),
        (["4500001c"], "cannot decode the 4 bytes: the IPv4 header is cut off at byte 4"),
        (["ff" * 40], "this is not an IPv4 or IPv6 packet: its version field is 15"),
        ([(MACS + b"\x08\x06").hex()], "not IP: ARP"),
        ([(MACS + b"\x12\x34").hex(), "--link", "ethernet"], "not IP: EtherType 0x1234"),
        ([(MACS + b"\x81\0\0").hex(), "--link", "ethernet"], "link header is cut off at byte 15"),
        (["07000000", "--link", "loopback"], "not IP: address family 7"),
        (["0000: 45 00\n0010: 00"], "line 2 is at offset 0010, but 2 bytes come before it"),
        (["missing.pcap"], "cannot read missing.pcap: No such file or directory"),
        (["/"], "cannot read /: Is a directory"),
        (["/dev/zero"], "neither text nor a pcap or pcapng file"),
        (["a.pcap", "b.pcap"], "give one file at a time"),
        ([], "required: HEX|CAPTURE"),
    ],
)
def test_bad_input_gets_one_line(decode, words, message):
    status, out, err = decode(*words)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_what_precedes_a_damaged_dump_is_printed(decode):
    status, out, err = decode(xxd(bytes(SYN)) + xxd(TRICKY).replace("00000010", "00000020"))
    assert (status, out) == (2, f"  1  {SYN}\n")
    assert "after 1 packet: line 5 is at offset 00000020" in err


def test_text_is_limited(decode, tmp_path):
    (tmp_path / "huge").write_bytes(b"0" * (5 << 20))
    assert "over the limit of 4 MiB" in decode(tmp_path / "huge")[2]
    assert "over 1,048,576 characters in one line" in decode("0" * (2 << 20))[2]


@pytest.mark.parametrize("name", LAYOUTS)
def test_mangled_text_gives_bytes_or_a_packet_error(name):
    maker, outcomes = random.Random(name), set()
    for _ in range(60):
        text = list(LAYOUTS[name](TRICKY))
        for _ in range(maker.randint(1, 3)):
            text[maker.randrange(len(text))] = maker.choice([*"089fx:* \n\0'\u0663\u212a", ""])
        try:
            outcomes |= set(map(type, frames_in("".join(text))))
        except PacketError:
            outcomes.add(PacketError)
    assert PacketError in outcomes
    assert outcomes <= {bytes, PacketError}
