"""`include` against gcc, on the system's own headers. --thorough takes all; -s shows the counts."""

import re
import sys
from collections import Counter

import pytest

from c_compiler import run_compiler
from packed.ffi import include
from tests.c.header_oracle import Tally, compare_with_gcc

pytest.importorskip("clang.cindex")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's headers")

SAMPLE = "linux/if_ether linux/ip linux/tcp linux/input linux/perf_event utmp zlib sys/timex"
OTHERS = """
    aio ar dirent elf fcntl fenv fts ftw glob grp ifaddrs link locale malloc math mntent mqueue
    netdb poll pthread pwd regex resolv sched search semaphore setjmp shadow signal spawn
    stdatomic stdio stdlib termios time ucontext utime utmpx wchar wordexp
    arpa/inet arpa/nameser arpa/tftp net/ethernet net/if net/if_arp net/route netinet/icmp6
    netinet/igmp netinet/in netinet/ip netinet/ip6 netinet/ip_icmp netinet/tcp netinet/udp
    sys/acct sys/epoll sys/inotify sys/ipc sys/msg sys/mtio sys/procfs sys/quota sys/resource
    sys/sem sys/shm sys/signalfd sys/socket sys/stat sys/statvfs sys/sysinfo sys/times sys/uio
    sys/un sys/user sys/utsname sys/wait scsi/sg sound/asound mtd/mtd-user rdma/ib_user_verbs
    linux/aio_abi linux/audit linux/blktrace_api linux/bpf linux/btf linux/btrfs linux/btrfs_tree
    linux/can linux/capability linux/cdrom linux/cec linux/dccp linux/dm-ioctl linux/erspan
    linux/ethtool linux/fanotify linux/fb linux/fd linux/fiemap linux/fs linux/fuse linux/futex
    linux/gpio linux/hdreg linux/hidraw linux/i2c linux/icmp linux/icmpv6 linux/if_link
    linux/if_packet linux/if_pppox linux/if_tun linux/if_xdp linux/igmp linux/inet_diag
    linux/io_uring linux/ipv6 linux/joystick linux/kd linux/kvm linux/loop linux/media
    linux/msdos_fs linux/netlink linux/nvme_ioctl linux/pkt_sched linux/ptp_clock linux/rseq
    linux/rtc linux/rtnetlink linux/seccomp linux/serial linux/spi/spidev linux/taskstats
    linux/udp linux/uinput linux/usb/ch9 linux/usb/video linux/usbdevice_fs linux/userfaultfd
    linux/vfio linux/vhost linux/videodev2 linux/virtio_net linux/watchdog linux/xfrm
"""
REASONS = "opaque|aligned to|adds an alignment|no field type can hold|fields: the limit|too many"
# These the headers themselves declare otherwise for gcc and for clang.
REASONS += r"|differ over (?:_Float|__HAVE_\w*FLOAT|atomic_u?int_fast)"


def test_every_type_agrees_with_gcc_or_is_refused(tmp_path, pytestconfig):
    stems = (SAMPLE + OTHERS * pytestconfig.getoption("--thorough")).split()
    tally, compared = Tally(), 0
    for header in (stem + ".h" for stem in stems):
        if run_compiler(f"#include <{header}>", "-fsyntax-only").returncode == 0:
            compare_with_gcc(header, include(header), tmp_path, tally)
            compared += 1
    reasons = Counter(re.search(f"{REASONS}|$", text)[0] or text for text in tally.refused.values())
    print(f"{compared} headers: {len(tally.agreed)} structs and unions agree,", end=" ")
    print(f"and {len(tally.integers)} integers; refused: {dict(reasons)}")
    assert compared >= 0.8 * len(stems)
    assert {"struct ethhdr", "struct iphdr", "struct tcphdr", "struct input_event"} <= tally.agreed
    assert {"struct perf_event_attr", "struct utmp", "struct timex"} <= tally.agreed
    assert all(re.fullmatch(REASONS, reason) for reason in reasons)
