"""The kernel's audit log, by its netlink group, which needs no auditd."""

from __future__ import annotations

import errno
import re
import socket
import sys
import threading
import time
from collections import deque
from typing import Protocol

from api import log

NETLINK_AUDIT = 9
READ_ONLY_GROUP = 1
HEADER_BYTES = 16
# The types of the security modules' records. A container with AUDIT_WRITE, a default, can log any text under others.
MODULE_TYPES = range(1400, 1600)
# The kernel cuts it down to net.core.rmem_max.
BUFFER_BYTES = 16 << 20
# The default of audit_backlog_limit. With more than this in its queue, the kernel drops records and tells no reader.
BACKLOG = 64
STAMP = re.compile(r"audit\((\d+\.\d+):")
FIELD = re.compile(r'(\w+)=(?:"([^"]*)"|(\S+))')
# The kernel gives these in hexadecimal, without quotes, if they hold a space, a quote or a control character.
TEXT_FIELDS = ("profile", "name", "comm")


def fields_of(record: str) -> dict[str, str]:
    fields = {}
    for name, quoted, bare in FIELD.findall(record):
        is_encoded = bare and name in TEXT_FIELDS and re.fullmatch("(?:[0-9A-F]{2})+", bare)
        fields[name] = bytes.fromhex(bare).decode(errors="replace") if is_encoded else quoted or bare
    return fields


def act_of(fields: dict[str, str]) -> tuple[str, str] | None:
    """The operation, and its resource. Signals, traces and mounts are no policy's doing."""
    if "capname" in fields:
        return "capability", fields["capname"]
    if "family" in fields:
        return "network", f"{fields['family']} {fields.get('sock_type')} {fields.get('protocol')}"
    mask = set(fields.get("denied_mask") or fields.get("requested_mask", ""))
    if "name" not in fields or not mask:
        return None
    return "exec" if "x" in mask else "write" if mask & set("wacdkl") else "read", fields["name"]


class Reader(Protocol):
    def hear(self, record: str) -> None: ...


class AuditLog(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.readers: list[Reader] = []
        # How often the kernel has had more for us than the socket holds, or may have had more than its queue does.
        self.overruns = 0
        self.read_at: deque[float] = deque(maxlen=BACKLOG)
        self.has_heard = False

    def listen(self) -> None:
        try:
            self.socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_AUDIT)
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
            self.socket.bind((0, READ_ONLY_GROUP))
        except OSError as error:
            log(f"cannot read the kernel's audit log: {error}")
        else:
            self.start()

    def is_heard(self) -> bool:
        """On a node that is itself a container the socket opens, and stays silent. Elsewhere each load is logged."""
        return self.has_heard and self.is_alive()

    def note_backlog(self, record: str) -> None:
        """The count of drops is only given to the host's own processes, so the queue's length is told from the times.

        It can only have been full if a record was made before the one BACKLOG places ahead of it had been read.
        """
        stamp = STAMP.match(record)
        if stamp and len(self.read_at) == BACKLOG and float(stamp[1]) <= self.read_at[0]:
            self.overruns += 1
        self.read_at.append(time.time())

    def run(self) -> None:
        while True:
            try:
                record = self.socket.recv(16384)
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                self.overruns += 1
                continue
            if int.from_bytes(record[4:6], sys.byteorder) in MODULE_TYPES and b'="kubearmor-' in record:
                self.has_heard = True
                text = record[HEADER_BYTES:].decode(errors="replace")
                self.note_backlog(text)
                for reader in self.readers:
                    reader.hear(text)
