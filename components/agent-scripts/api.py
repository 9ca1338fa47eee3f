"""The API server, as the sidecar uses it. The agent's image has no Kubernetes client."""

from __future__ import annotations

import http.client
import json
import socket
import ssl
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from os import environ as env
from pathlib import Path
from typing import Any, Generic, TypeVar

T = TypeVar("T")

POLICY_PATHS = [f"/apis/security.kubearmor.com/v1/{kind}" for kind in ("kubearmorpolicies", "kubearmorclusterpolicies")]
REQUEST_ERRORS = (OSError, http.client.HTTPException, ValueError)
STALE_SECONDS = 120


def log(message: str) -> None:
    print(message, flush=True)


def backoff(failures: int) -> float:
    return float(min(1 << min(failures, 5), 30))


def status_of(error: Exception) -> int | None:
    return error.code if isinstance(error, urllib.error.HTTPError) else None


def keep_alive(descriptor: int) -> None:
    """A watch whose server is gone without a word must fail in half a minute, since new pods wait for it."""
    with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in ((socket.TCP_KEEPIDLE, 15), (socket.TCP_KEEPINTVL, 5), (socket.TCP_KEEPCNT, 3)):
            connection.setsockopt(socket.IPPROTO_TCP, option, value)


@lru_cache(maxsize=1)
def client_trusting(file: Path, _contents: bytes) -> urllib.request.OpenerDirector:
    """It is made again when the contents change."""
    tls = ssl.create_default_context(cafile=file)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The CAs of older clusters lack key identifiers.
    return urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))


class Api:
    def __init__(self) -> None:
        host = env["KUBERNETES_SERVICE_HOST"]
        self.server = f"https://{f'[{host}]' if ':' in host else host}:{env['KUBERNETES_SERVICE_PORT']}"
        self.credentials = Path(env["CREDENTIALS_DIR"])

    def open(self, path: str, query: dict[str, str], patch: object = None, timeout: int = 10) -> Any:
        # The kubelet rotates both files.
        token = (self.credentials / "token").read_text().strip()
        authority = self.credentials / "ca.crt"
        client = client_trusting(authority, authority.read_bytes())
        request = urllib.request.Request(
            f"{self.server}{path}?{urllib.parse.urlencode(query)}",
            json.dumps(patch).encode() if patch else None,
            {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"},
            method="PATCH" if patch else "GET",
        )
        return client.open(request, timeout=timeout)

    def get(self, path: str, query: dict[str, str] | None = None, hook: Callable[[Any], Any] | None = None) -> Any:
        with self.open(path, query or {}) as response:
            return json.load(response, object_hook=hook)

    def patch(self, path: str, patch: dict[str, Any]) -> Any:
        with self.open(path, {"fieldManager": "kubearmor-labeller"}, patch) as response:
            return json.load(response)

    def patch_metadata(self, path: str, metadata: dict[str, Any]) -> Any:
        return self.patch(path, {"metadata": metadata})


class Watch(threading.Thread, Generic[T]):
    """Keeps `items` equal to a collection, by UID. It is replaced, never changed, so readers need no lock."""

    def __init__(
        self, api: Api, path: str, query: dict[str, str], read: Callable[[Any], T], changed: threading.Event
    ) -> None:
        super().__init__(daemon=True)
        self.api, self.path, self.query, self.read, self.changed = api, path, query, read, changed
        self.items: dict[str, T] = {}
        self.listed = threading.Event()
        self.current = False
        self.broken_at: float | None = None

    def is_recent(self) -> bool:
        """A report from an older view would vouch for objects that it has never seen."""
        broken_at = self.broken_at
        return self.current or (broken_at is not None and time.monotonic() - broken_at < STALE_SECONDS)

    def run(self) -> None:
        failures = 0
        while True:
            try:
                version: str | None = self.list()
                failures = 0
                while version:
                    version = self.follow(version)
            except REQUEST_ERRORS as error:
                log(f"cannot watch {self.path}: {error}")
                failures += 1
                if status_of(error) == 404:  # Its CRD is not installed.
                    self.replace({})
                    self.current = True
            if self.current:
                self.broken_at, self.current = time.monotonic(), False
            time.sleep(backoff(failures))

    def replace(self, items: dict[str, T]) -> None:
        self.items = items
        self.listed.set()
        self.changed.set()

    def list(self) -> str:
        def read_early(value: Any) -> Any:
            """Cuts each object down as soon as it is parsed, so that the whole list is never in memory."""
            metadata = value.get("metadata")
            if isinstance(metadata, dict) and "resourceVersion" in metadata:
                with suppress(LookupError, TypeError, AttributeError):  # It only looks like one of the items.
                    return metadata["uid"], self.read(value)
            return value

        # Version 0 is answered from the server's cache, which has an index of pods by node.
        answer = self.api.get(self.path, self.query | {"resourceVersion": "0"}, read_early)
        self.current = True
        self.replace(dict(answer["items"] or []))
        return str(answer["metadata"]["resourceVersion"])

    def follow(self, version: str) -> str | None:
        """Gives the version to go on from, or None if the server no longer has it."""
        watch = {"watch": "true", "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": "600"}
        with self.api.open(self.path, self.query | watch, timeout=630) as lines:
            keep_alive(lines.fileno())
            for event in map(json.loads, lines):
                if event["type"] == "ERROR":
                    return None
                metadata = event["object"]["metadata"]
                version = metadata["resourceVersion"]
                if event["type"] == "DELETED":
                    self.replace({uid: item for uid, item in self.items.items() if uid != metadata["uid"]})
                elif event["type"] != "BOOKMARK":
                    item = self.read(event["object"])
                    if item != self.items.get(metadata["uid"]):
                        self.replace({**self.items, metadata["uid"]: item})
        time.sleep(0.1)  # A server that is shutting down ends each watch at once.
        return version
