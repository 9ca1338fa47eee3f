"""Python runs this before the sidecar. It leads a netlink socket to the simulated kernel, never to this machine's."""

import os
import socket
import struct

RealSocket = socket.socket


class AuditSocket(RealSocket):
    """Gives one message at a time, from a stream."""

    def bind(self, address):
        self.connect(os.environ["SANDBOX_AUDIT_SOCKET"])

    def setsockopt(self, *args):
        pass

    def recv(self, size, flags=0):
        header = super().recv(4, flags | socket.MSG_WAITALL)
        if not header:
            raise ConnectionResetError
        return (header + super().recv(struct.unpack("=I", header)[0] - 4, socket.MSG_WAITALL))[:size]


class Socket(RealSocket):
    def __new__(cls, family=-1, *args, **options):
        if family == socket.AF_NETLINK:
            return AuditSocket(socket.AF_UNIX)
        return super().__new__(cls)


socket.socket = Socket
