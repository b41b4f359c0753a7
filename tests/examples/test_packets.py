import struct
import sys

import pytest

from tests.examples.example_programs import load_example, output_of, refusal_of

pytest.importorskip("clang.cindex")
pytestmark = [
    pytest.mark.compiled,
    pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's headers"),
]


@pytest.fixture(scope="module")
def example():
    return load_example("packets")


def tcp(payload, options=0):
    return struct.pack(">12xB7x", 5 + options << 4) + bytes(4 * options + payload)


def ip4(body, protocol=6, options=0, fragment=0x4000):
    size = 20 + 4 * options
    header = struct.pack(">BxH2xHxB", 0x45 + options, size + len(body), fragment, protocol)
    return b"\x08\x00" + header.ljust(size, b"\0") + body


def ip6(body, next_header=6):
    return b"\x86\xdd" + struct.pack(">B3xHB33x", 0x60, len(body), next_header) + body


FRAMES = [
    ip4(tcp(300)),
    ip4(tcp(0)) + bytes(6),  # padded to Ethernet's least size
    ip4(tcp(20, options=3), options=2),
    ip4(bytes(40), fragment=185),
    ip4(bytes(30), protocol=17),
    b"\x08\x06" + bytes(28),
    b"\x81\x00\x00\x07" + ip4(tcp(1000)),
    ip6(tcp(5)),
    ip6(b"\x2c\x01" + bytes(14) + b"\x06\0\0\x01" + bytes(4) + tcp(2), next_header=0),
]


def capture(frames=FRAMES, order="<", most=128, link=1):
    data = struct.pack(order + "IHH8xII", 0xA1B2C3D4, 2, 4, most, link)
    for frame in (bytes(12) + frame for frame in frames):
        data += struct.pack(order + "8xII", len(frame[:most]), len(frame)) + frame[:most]
    return data


@pytest.mark.parametrize("order", "<>")
def test_counts(example, tmp_path, order):
    (tmp_path / "wire.pcap").write_bytes(capture(order=order))
    expected = ["packets: 9", "TCP packets: 7", "TCP payload: 1367 bytes"]
    assert output_of(example, tmp_path / "wire.pcap") == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "not a pcap file"),
        (capture(link=113), "Ethernet"),
        (capture()[:-1], "cut short"),
        (capture() + b"\0", "Packet needs 16 bytes"),
        (capture(most=40), "tcphdr needs 20 bytes"),
        (capture([ip4(b"") + tcp(0)]), "shorter than its own headers"),
    ],
    ids=["missing", "empty", "other link", "cut", "stray byte", "headers left out", "malformed"],
)
def test_a_bad_file_gets_one_line(example, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "wire.pcap").write_bytes(content)
    line = refusal_of(example, tmp_path / "wire.pcap")
    assert cause in line and "wire.pcap" in line
