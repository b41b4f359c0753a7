"""Counts the packets and TCP payload of a capture, in one compiled call: packets.py FILE

The protocols' classes come from Linux's own headers.
"""

import argparse
import sys

import packed
from packed import Array, PackedObject, sizeof, u8, u16, u32, view

OTHER_HEADERS = ["linux/if_ether.h", "linux/ipv6.h", "linux/tcp.h", "linux/in.h"]
FLAGS = [word for header in OTHER_HEADERS for word in ("-include", header)]
try:
    net = packed.ffi.include("linux/ip.h", FLAGS, byteorder="big")
except (ImportError, OSError) as error:
    sys.exit(f"packets: {error}")
Ethernet, Ip4, Ip6, Option, Tcp = net.ethhdr, net.iphdr, net.ipv6hdr, net.ipv6_opt_hdr, net.tcphdr
IP4, IP6, TCP = net.ETH_P_IP, net.ETH_P_IPV6, net.IPPROTO_TCP
VLAN_TAGS = net.ETH_P_8021Q, net.ETH_P_8021AD
IP6_OPTIONS = net.IPPROTO_HOPOPTS, net.IPPROTO_ROUTING, net.IPPROTO_DSTOPTS
IP6_FRAGMENT = net.IPPROTO_FRAGMENT
MAGIC_NUMBERS = 0xA1B2C3D4, 0xA1B23C4D  # for times in microseconds, and in nanoseconds
ETHERNET_LINK = 1


class Capture(PackedObject, byteorder="little"):
    magic: u32
    major_version: u16
    minor_version: u16
    time_zone: u32
    accuracy: u32
    most_stored: u32
    link: u32


class Packet(PackedObject, byteorder="little"):
    seconds: u32
    fraction: u32
    stored: u32
    original: u32


class Tag(PackedObject, byteorder="big"):
    vlan: u16
    protocol: u16


class Fragment(PackedObject, byteorder="big"):
    next_header: u8
    reserved: u8
    position: u16
    identity: u32


BigCapture, BigPacket = packed.with_byteorder(Capture, "big"), packed.with_byteorder(Packet, "big")


@packed.jit
def tcp_payload(frame, original):
    """In bytes, or -1 if the frame is not TCP. `original` is its length before it was captured."""
    protocol, at = view(Ethernet, frame).h_proto, sizeof(Ethernet)
    while protocol in VLAN_TAGS:
        protocol = view(Tag, frame, at).protocol
        at += sizeof(Tag)
    if protocol == IP4:
        ip4 = view(Ip4, frame, at)
        end = at + ip4.tot_len if ip4.tot_len else original  # 0 where the card cuts segments
        protocol, is_first = ip4.protocol, ip4.frag_off & 0x1FFF == 0
        at += 4 * ip4.ihl
    elif protocol == IP6:
        ip6 = view(Ip6, frame, at)
        at += sizeof(Ip6)
        end = at + ip6.payload_len if ip6.payload_len else original
        protocol, is_first = ip6.nexthdr, True
        while protocol in IP6_OPTIONS:
            option = view(Option, frame, at)
            protocol, at = option.nexthdr, at + 8 * (option.hdrlen + 1)
        if protocol == IP6_FRAGMENT:
            fragment = view(Fragment, frame, at)
            protocol, is_first = fragment.next_header, fragment.position >> 3 == 0
            at += sizeof(Fragment)
    else:
        return -1
    if protocol != TCP:
        return -1
    if is_first:  # later fragments are all payload
        at += 4 * view(Tcp, frame, at).doff
    if end < at:
        raise ValueError("a packet is shorter than its own headers")
    return end - at


@packed.jit
def count(data, is_big_endian):
    packets = tcp_packets = payload = 0
    at = sizeof(Capture)
    while at < len(data):
        little, big = view(Packet, data, at), view(BigPacket, data, at)
        start = at + sizeof(Packet)
        at = start + (big.stored if is_big_endian else little.stored)
        if at > len(data):
            raise ValueError("the last packet is cut short")
        size = tcp_payload(data[start:at], big.original if is_big_endian else little.original)
        packets += 1
        if size >= 0:
            tcp_packets += 1
            payload += size
    return packets, tcp_packets, payload


def report(path: str) -> None:
    with Array[u8].map_file(path) as data:
        start = bytes(data[: sizeof(Capture)]).ljust(sizeof(Capture), b"\0")
        is_big_endian = view(BigCapture, start).magic in MAGIC_NUMBERS
        capture = view(BigCapture if is_big_endian else Capture, start)
        if capture.magic not in MAGIC_NUMBERS or capture.link & 0xFFFF != ETHERNET_LINK:
            raise ValueError("this is not a pcap file of Ethernet frames")
        packets, tcp_packets, payload = count(data, is_big_endian)
    print(f"packets: {packets}\nTCP packets: {tcp_packets}\nTCP payload: {payload} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description="Count the packets and TCP payload of a capture.")
    parser.add_argument("file", help="a .pcap file of Ethernet frames")
    path = parser.parse_args().file
    try:
        report(path)
    except OSError as error:
        sys.exit(f"packets: {error}")
    except ValueError as error:
        sys.exit(f"packets: {path}: {error}")


if __name__ == "__main__":
    main()
