"""Takes the startup taint off the node, once a pod that lands there is protected."""

from __future__ import annotations

import threading
import time
from os import environ as env
from typing import Any

from api import REQUEST_ERRORS, Api, Watch, backoff, log, status_of
from node import ENFORCERS

# The controller gives a profile only for a node whose agent is Ready, so it must hear of that first.
HEAD_START_SECONDS = 1


class StartupTaint:
    """The node is watched, because Karpenter may add the taint after the sidecar has started."""

    def __init__(self, api: Api, key: str) -> None:
        self.api, self.key = api, key
        self.path = f"/api/v1/nodes/{env['NODE_NAME']}"
        own = {"fieldSelector": f"metadata.name={env['NODE_NAME']}"}
        self.watch = Watch(api, "/api/v1/nodes", own, self.is_on, threading.Event())
        self.watch.start()
        self.ready_since: float | None = None
        self.said: str | None = None
        self.due = 0.0
        self.failures = 0

    def is_on(self, node: Any) -> bool:
        return any(taint["key"] == self.key for taint in node["spec"].get("taints", []))

    def step(self, enforcer: str | None) -> None:
        if not any(self.watch.items.values()):
            self.ready_since = self.said = None
        elif enforcer not in ENFORCERS.values():
            self.ready_since = None
            self.keep("the node has no enforcer" if enforcer else "the agent does not enforce yet")
        elif time.monotonic() >= self.due:
            try:
                self.remove_when_ready()
                self.failures = 0
            except REQUEST_ERRORS as error:
                if status_of(error) != 409:
                    log(f"cannot remove the taint {self.key}: {error}")
                    self.failures += 1
                    self.due = time.monotonic() + backoff(self.failures)

    def keep(self, why: str) -> None:
        if why != self.said:
            log(f"keeping the taint {self.key}, since {why}")
        self.said = why

    def remove_when_ready(self) -> None:
        pod = self.api.get(f"/api/v1/namespaces/{env['POD_NAMESPACE']}/pods/{env['POD_NAME']}")
        conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
        if conditions.get("Ready") != "True":
            self.ready_since = None
            self.keep("the agent's pod is not Ready")
            return
        self.ready_since = self.ready_since or time.monotonic()
        if time.monotonic() >= self.ready_since + HEAD_START_SECONDS:
            self.remove()

    def remove(self) -> None:
        node = self.api.get(self.path)
        if self.is_on(node):
            # A patch replaces the whole list. With the version, it fails if somebody else has changed the node since.
            others = [taint for taint in node["spec"]["taints"] if taint["key"] != self.key]
            version = node["metadata"]["resourceVersion"]
            self.api.patch(self.path, {"metadata": {"resourceVersion": version}, "spec": {"taints": others}})
            log(f"removed the taint {self.key}")
