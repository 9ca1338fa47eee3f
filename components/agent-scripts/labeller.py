"""The agent's sidecar. It labels its node and, on AppArmor, writes the node's profiles and a receipt for them.

It is Python because the agent's image has that, and no other client that verifies TLS.
"""

from __future__ import annotations

import signal
import sys
import threading
import time
from os import environ as env
from pathlib import Path

from api import Api, Watch
from audit_log import AuditLog
from denials import Denials
from events import Events
from feed import Feed
from node import Node, agent_enforcer, apparmor_fault, kernel_report
from pods import read_pod
from processes import Processes
from profiles import NO_PROFILES, Profiles, State
from receipt import Receipt
from resync import Resync
from taint import StartupTaint
from uninstall import is_last_agent


class Sidecar:
    def __init__(self) -> None:
        self.api = api = Api()
        on_node = {"fieldSelector": f"spec.nodeName={env['NODE_NAME']}"}
        self.pods = Watch(api, "/api/v1/pods", on_node, read_pod, threading.Event())
        self.node, self.processes, self.resync, self.receipt = Node(api), Processes(), Resync(api), Receipt(api)
        has_apparmor = Path(env["APPARMORFS_DIR"], "profiles").exists() and Path(env["APPARMOR_DIR"]).exists()
        self.profiles = Profiles(api, self.pods) if has_apparmor and env["PROFILE_WRITER"] == "sidecar" else None
        self.audit_log, self.denials = AuditLog(), Denials(lambda: self.state().loaded)
        self.feed: Feed | None = None
        self.taint = StartupTaint(api, env["STARTUP_TAINT"]) if "STARTUP_TAINT" in env else None

    def state(self) -> State:
        if self.profiles:
            return self.profiles.state
        named = frozenset(name for pod in self.pods.items.values() for name, _ in pod.profiles)
        return NO_PROFILES._replace(others=named)

    def run(self) -> None:
        self.pods.start()
        # So that the first report is a whole one.
        self.pods.listed.wait(5)
        self.processes.check(list(self.pods.items.values()))
        while self.pods.is_alive():
            self.step()
            time.sleep(1)
        sys.exit("The watch of the node's pods has failed.")

    def step(self) -> None:
        pods, enforcer = list(self.pods.items.values()), agent_enforcer()
        fault = apparmor_fault() if enforcer == "apparmor" else None
        if self.profiles:
            self.steer(self.profiles, enforcer)
            if enforcer == "apparmor" and not fault and self.profiles.cannot_load:
                fault = "cannot-load"
        # Under BPF-LSM a pod is confined whatever its profile.
        self.processes.check([] if enforcer == "bpf" else pods)
        if self.profiles.settled.is_set() if self.profiles else enforcer == "apparmor":
            busy = bool(self.profiles and self.profiles.busy)
            if (self.profiles or self.pods).is_recent():
                denials = self.denials.current() if self.audit_log.is_heard() else None
                self.receipt.publish(
                    self.state(), self.processes.seen, denials, self.feed and self.feed.address(), busy
                )
        elif enforcer == "apparmor" and not fault:
            enforcer = None  # The node is not ready before its pods have their rules.
        enforcer = "none" if fault else enforcer
        self.node.publish(enforcer, kernel_report(self.processes.lost, fault) if self.pods.is_recent() else None)
        if self.taint:
            self.taint.step(enforcer)
        if self.pods.current:
            self.resync.step(pods, enforcer, self.state().others)

    def steer(self, profiles: Profiles, enforcer: str | None) -> None:
        """Profiles are kept while the agent is away, if it last chose AppArmor, and emptied if it chooses otherwise."""
        if profiles.lifted:
            if enforcer == "apparmor":
                sys.exit("The agent has changed to AppArmor, so the sidecar starts afresh.")
        elif enforcer not in (None, "apparmor"):
            if self.pods.current:
                profiles.lift()
        elif profiles.ident:
            if profiles.is_broken():
                sys.exit("The writer of profiles has failed.")
            profiles.notice(agent_is_up=enforcer is not None)
        elif (enforcer or self.node.last_enforcer) == "apparmor" and apparmor_fault() != "no-tunables":
            events = Events(self.state, self.pods, self.processes)
            self.audit_log.readers += [self.denials, events]
            self.audit_log.listen()
            self.feed = Feed(self.audit_log, events, profiles)
            profiles.notice(agent_is_up=enforcer is not None)
            profiles.start()
            profiles.settled.wait(1)

    def stop(self) -> None:
        # Nobody will keep the report up.
        self.node.ready_file.unlink(missing_ok=True)
        any(self.node.write(None, None) for _ in range(2))
        if self.profiles and not self.profiles.lifted and self.pods.listed.is_set() and is_last_agent(self.api):
            self.profiles.lift()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    sidecar = Sidecar()
    try:
        sidecar.run()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sidecar.stop()
