"""Serves what the kernel audits, a line of JSON each second. sdk/kubearmor/feeds/kernel.ts is the client.

It listens on the node's loopback, for the API server's port forward. Any process of the node can connect there too. So
a listener needs the key in the receipt, and the certificate that the agent's own feed asks for.
"""

from __future__ import annotations

import json
import secrets
import socket
import socketserver
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import environ as env
from pathlib import Path
from typing import Any

from audit_log import AuditLog
from audits import Request, read_request
from events import Events, Inbox
from profiles import Profiles

BATCH_SECONDS = 1
TIMEOUT = 30
REQUEST_BYTES = 4 << 20
# OpenSSL's X509_V_FLAG_PARTIAL_CHAIN: the authority need not be a root.
PARTIAL_CHAIN = 0x80000


def secured(connection: socket.socket) -> socket.socket:
    """The image has nothing to sign with, so it shows the authority's own certificate. The kubelet may renew that."""
    if "TLS_DIR" not in env:
        return connection
    authority = Path(env["TLS_DIR"], "ca.crt")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= PARTIAL_CHAIN
    context.load_verify_locations(authority)
    context.load_cert_chain(authority, authority.with_name("ca.key"))
    return context.wrap_socket(connection, server_side=True)


def send(connection: socket.socket, message: object) -> None:
    connection.sendall(json.dumps(message, separators=(",", ":")).encode() + b"\n")


class Feed(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, log: AuditLog, events: Events, profiles: Profiles) -> None:
        # The system picks the port, so that it clashes with none on the host's network.
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.log, self.events, self.profiles = log, events, profiles
        self.key, self.lock = secrets.token_hex(16), threading.Lock()
        threading.Thread(target=self.serve_forever, args=(3600,), daemon=True).start()

    def address(self) -> dict[str, Any] | None:
        is_served = self.log.is_heard() and not self.profiles.lifted
        return {"port": self.server_address[1], "key": self.key} if is_served else None

    def finish_request(self, request: Any, _address: Any) -> None:
        request.settimeout(TIMEOUT)
        with suppress(OSError), secured(request) as connection, connection.makefile("rb") as lines:
            wanted = self.admit(lines.readline(REQUEST_BYTES))
            if isinstance(wanted, str):
                send(connection, {"refusal": wanted})
                return
            with self.subscription(wanted) as inbox:
                for batch in self.batches(inbox):
                    send(connection, batch)

    def admit(self, line: bytes) -> Request | str:
        """A string says why not."""
        try:
            given = json.loads(line)
            has_key = secrets.compare_digest(given["key"], self.key)
            return read_request(given) if has_key else "its key is not the one in the sidecar's receipt"
        except (ValueError, LookupError, TypeError, AttributeError):
            return "its sidecar does not understand the request"

    @contextmanager
    def subscription(self, request: Request) -> Iterator[Inbox]:
        """The profiles audit only for as long as somebody listens."""

        def change(inboxes: tuple[Inbox, ...]) -> None:
            self.events.inboxes = inboxes
            self.profiles.audit(frozenset(each.request for each in inboxes))

        inbox = Inbox(request)
        with self.lock:
            change((*self.events.inboxes, inbox))
        try:
            yield inbox
        finally:
            with self.lock:
                change(tuple(each for each in self.events.inboxes if each is not inbox))

    def batches(self, inbox: Inbox) -> Iterator[dict[str, Any]]:
        overruns = self.log.overruns
        named: set[tuple[str, str]] = set()
        while self.address():
            time.sleep(BATCH_SECONDS)
            state, users, before, overruns = self.profiles.state, self.events.users(), overruns, self.log.overruns
            events, overflowed = inbox.take()
            deaf = (name for name, requests in state.unaudited.items() if inbox.request in requests)
            unaudited = {(pod.namespace, pod.name) for name in deaf for pod, _ in users.get(name, [])}
            yield {
                "at": time.time(),
                "events": events,
                "ready": inbox.request in state.served,
                "lost": overflowed or overruns != before,
                "unaudited": [{"namespace": namespace, "pod": pod} for namespace, pod in sorted(unaudited - named)],
            }
            named = unaudited
