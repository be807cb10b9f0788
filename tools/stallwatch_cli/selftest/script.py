"""The test job's program: it starts the probe, works, prints steps and writes files, and then hangs.

Its source travels in the job's arguments and runs in any image, so it uses only the standard library of Python 3.7.
"""

import base64
import json
import os
import signal
import struct
import sys
import tempfile
import time
import zlib

# The probe's files travel in the job's environment, in variables that begin with this.
PIECES = "STALLWATCH_SELFTEST_"
READABLE = "The probe can read:"


def checksum(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2, len(content)]) + content


def record(content: bytes) -> bytes:
    event = b"\x09" + struct.pack("<d", time.time()) + content
    length = struct.pack("<Q", len(event))
    return length + checksum(length) + event + checksum(event)


def scalar(step: int, loss: float) -> bytes:
    """The step takes one byte, so it must be below 128."""
    return record(bytes([0x10, step]) + field(5, field(1, field(1, b"loss") + b"\x15" + struct.pack("<f", loss))))


def start_probe() -> None:
    packed = "".join(value for name, value in sorted(os.environ.items()) if name.startswith(PIECES))
    folder = tempfile.mkdtemp()
    for name, source in json.loads(zlib.decompress(base64.b64decode(packed))).items():
        os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
        with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
            file.write(source)
    sys.path.insert(0, folder)
    import stallwatch_probe.auto  # noqa: F401
    from stallwatch_probe import procfs

    # A report leaves out what is zero, so it can't tell these from a count that is hidden.
    found = {
        "network": procfs.read("/proc/net/dev"),
        "files": procfs.read("/proc/thread-self/io"),
        "threads": procfs.cpu_clock(os.getpid(), is_thread=True),
        "EFA": procfs.efa_bytes(),
    }
    print(READABLE, *(name for name, value in found.items() if value), flush=True)


def hang(seconds: float) -> None:
    time.sleep(seconds)


def main(folder: str, checkpoints: str, steps: int, step_seconds: float, hang_seconds: float) -> None:
    # A container's first process ignores SIGTERM unless it has a handler, and the stop would take two minutes more.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    start_probe()
    for each in (folder, checkpoints):
        os.makedirs(each, exist_ok=True)
    with open(os.path.join(checkpoints, "written-once.bin"), "wb") as checkpoint:
        checkpoint.write(bytes(4096))
    # The file stays open through the hang, as a real writer's does.
    with open(os.path.join(folder, f"events.out.tfevents.{int(time.time())}.selftest"), "wb", buffering=0) as events:
        events.write(record(field(3, b"brain.Event:2")))
        for step in range(1, steps + 1):
            until = time.monotonic() + (step_seconds if step > 1 else 0)
            while time.monotonic() < until:
                pass  # One busy core, for the host metrics to tell from an idle one.
            events.write(scalar(step, 1 / step))
            print(f"step {step}/{steps} loss {1 / step:.4f}", flush=True)
        hang(hang_seconds)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]), float(sys.argv[5]))
