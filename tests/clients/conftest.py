import fcntl
import socket
import struct
from pathlib import Path

import pytest


@pytest.fixture(autouse=True, scope="session")
def loopback():
    """A new network namespace starts with it down."""
    set_flags, up = 0x8914, 1
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "run scripts/test-clients"
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
