"""The proxy through which the relay dials the agents, so that it still hears one whose certificate has expired.

An agent signs its own certificate as it starts, for a year, and renews it only by a restart, which lifts its rules.
The relay refuses an expired one. For such an agent this proxy checks all but the dates, and shows the relay the same
certificate with new ones. Every other connection passes through unread.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import hashlib
import os
import resource
import selectors
import socket
import ssl
import tempfile
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

env = os.environ
TIMEOUT = 30
# OpenSSL's X509_V_ERR_CERT_HAS_EXPIRED, X509_V_FLAG_NO_CHECK_TIME and X509_V_FLAG_PARTIAL_CHAIN.
EXPIRED, NO_CHECK_TIME, PARTIAL_CHAIN = 10, 0x200000, 0x80000

SEQUENCE, BIT_STRING, UTC_TIME, GENERALIZED_TIME = 0x30, 0x03, 0x17, 0x18
# Places among the fields of a certificate (RFC 5280, 4.1) and of an RSA key (RFC 8017, A.1.2).
VALIDITY, PUBLIC_KEY = 4, 6
MODULUS, PRIVATE_EXPONENT = 1, 3
SHA256_PREFIX = bytes.fromhex("3031300d060960864801650304020105000420")


def der(tag: int, content: bytes) -> bytes:
    size = len(content)
    digits = size.to_bytes((size.bit_length() + 7) // 8, "big")
    return bytes([tag]) + (bytes([size]) if size < 0x80 else bytes([0x80 + len(digits)]) + digits) + content


def split(data: bytes) -> tuple[bytes, bytes]:
    """The content of the first DER value, and what follows that value."""
    start = 2 + max(data[1] - 0x80, 0)
    end = start + (data[1] if start == 2 else int.from_bytes(data[2:start], "big"))
    return data[start:end], data[end:]


def fields(sequence: bytes) -> Iterator[bytes]:
    rest = split(sequence)[0]
    while rest:
        after = split(rest)[1]
        yield rest[: len(rest) - len(after)]
        rest = after


def first_block(pem: str) -> bytes:
    return base64.b64decode(pem.split("-----")[2])


def sign(message: bytes, key: bytes) -> bytes:
    """RSA with SHA-256 (RFC 8017, 8.2.1), as the agent signs. The image has no library that does it."""
    numbers = [int.from_bytes(split(field)[0], "big") for field in fields(key)]
    size = (numbers[MODULUS].bit_length() + 7) // 8
    padded = b"\0\1" + (b"\0" + SHA256_PREFIX + hashlib.sha256(message).digest()).rjust(size - 2, b"\xff")
    return pow(int.from_bytes(padded, "big"), numbers[PRIVATE_EXPONENT], numbers[MODULUS]).to_bytes(size, "big")


def relay_file(name: str) -> Path:
    return Path(env["TLS_DIR"], name)


def renew(certificate: bytes) -> bytes:
    """The agent's certificate, with no end, for the relay's own key."""
    signed, algorithm, _ = fields(certificate)
    parts = list(fields(signed))
    parts[VALIDITY] = der(SEQUENCE, der(UTC_TIME, b"700101000000Z") + der(GENERALIZED_TIME, b"99991231235959Z"))
    own = next(fields(first_block(relay_file("client.crt").read_text())))
    parts[PUBLIC_KEY] = list(fields(own))[PUBLIC_KEY]
    signed = der(SEQUENCE, b"".join(parts))
    signature = sign(signed, first_block(Path(env["AUTHORITY_KEY"]).read_text()))
    return der(SEQUENCE, signed + algorithm + der(BIT_STRING, b"\0" + signature))


def mutual_tls(protocol: ssl._SSLMethod, certificate: str | Path) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.verify_mode = ssl.CERT_REQUIRED
    # As the relay does, it trusts an authority that is not a root.
    context.verify_flags |= PARTIAL_CHAIN
    context.load_verify_locations(relay_file("ca.crt"))
    context.load_cert_chain(certificate, relay_file("client.key"))
    context.set_alpn_protocols(["h2"])
    return context


@functools.cache
def as_agent(certificate: bytes) -> ssl.SSLContext:
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(ssl.DER_cert_to_PEM_cert(renew(certificate)))
        file.flush()
        return mutual_tls(ssl.PROTOCOL_TLS_SERVER, file.name)


def dial(host: str, port: int) -> socket.socket:
    peer = socket.create_connection((host, port), TIMEOUT)
    # A node that is gone closes nothing.
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):
        peer.setsockopt(socket.IPPROTO_TCP, option, 15)
    return peer


def dial_as_relay(host: str, port: int, flags: int = 0) -> ssl.SSLSocket:
    context = mutual_tls(ssl.PROTOCOL_TLS_CLIENT, relay_file("client.crt"))
    context.verify_flags |= flags
    return context.wrap_socket(dial(host, port), server_hostname=host)


def has_expired(host: str, port: int) -> bool:
    try:
        dial_as_relay(host, port).close()
    except OSError as error:
        # Any other fault is left for the relay to find and to report.
        return isinstance(error, ssl.SSLCertVerificationError) and error.verify_code == EXPIRED
    return False


def carry(one: socket.socket, other: socket.socket) -> None:
    with selectors.PollSelector() as selector:
        for source, target in ((one, other), (other, one)):
            source.settimeout(None)
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(source, selectors.EVENT_READ, (source, target))
        while True:
            for key, _ in selector.select():
                source, target = key.data
                if not (data := source.recv(1 << 16)):
                    return
                target.sendall(data)


class Proxy(BaseHTTPRequestHandler):
    def do_CONNECT(self) -> None:
        address = urlsplit(f"//{self.path}")
        host, port = address.hostname or "", address.port or 0
        try:
            expired = port == int(env["LOG_PORT"]) and has_expired(host, port)
            peer = dial_as_relay(host, port, NO_CHECK_TIME) if expired else dial(host, port)
        except OSError as error:
            self.send_error(502, explain=str(error))
            return
        with peer, contextlib.suppress(ConnectionError, TimeoutError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            if not isinstance(peer, ssl.SSLSocket):
                carry(self.connection, peer)
                return
            self.log_message("The certificate of the agent at %s has expired, and is renewed for the relay.", host)
            context = as_agent(peer.getpeercert(binary_form=True))
            with context.wrap_socket(self.connection, server_side=True) as relay:
                carry(relay, peer)


class Server(ThreadingHTTPServer):
    # The relay dials every node at once.
    request_queue_size = socket.SOMAXCONN


if __name__ == "__main__":
    # Each node takes two sockets.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    Server(("127.0.0.1", int(env["PROXY_PORT"])), Proxy).serve_forever()
