"""Has the agent look at a pod again, where the agent is the one that gives it rules."""

from __future__ import annotations

import time
from dataclasses import dataclass
from os import environ as env
from pathlib import Path

from api import REQUEST_ERRORS, Api, log
from collisions import Collisions
from pods import Pod

RESYNC_ANNOTATION = "pulumi-kubearmor/resync"


@dataclass
class Debt:
    containers: frozenset[str]
    due: float
    attempts: int = 0


class Resync:
    """An agent that meets a pod's last update before its container never gives it rules. Any later update does."""

    # Each update costs the agent several requests, of the five a second that it allows itself.
    PAUSE_SECONDS = 2
    # An update reaches one of a pod's containers, chosen at random.
    MAX_ATTEMPTS = 30
    # BPF-LSM does not show its rules, and an agent that has just started may be minutes from a container. So a pod
    # gets a fixed number of updates, each after a wait this many times as long as the one before.
    BLIND_ATTEMPTS = 3
    BLIND_BACKOFF = 5

    def __init__(self, api: Api) -> None:
        self.api = api
        self.delay = float(env.get("RESYNC_SECONDS", "5"))
        self.untracked = env["UNTRACKED_NAMESPACES"].split(",")
        self.debts: dict[str, Debt] = {}
        self.paused_until = 0.0
        self.collisions = Collisions(api)

    def step(self, pods: list[Pod], enforcer: str | None, agents_profiles: frozenset[str]) -> None:
        """While the agent is down nothing is owed, and so the next agent gets an update of every pod."""
        now = time.monotonic()
        served = {
            pod.uid: pod
            for pod in pods
            if pod.enforced and pod.running and not pod.compared and pod.namespace not in self.untracked
            if enforcer == "bpf"
            or (enforcer == "apparmor" and not agents_profiles.isdisjoint(filter(None, pod.running.values())))
        }
        self.debts = {uid: debt for uid, debt in self.debts.items() if uid in served}
        for uid, pod in served.items():
            if uid not in self.debts or self.debts[uid].containers != pod.running.keys():
                self.debts[uid] = Debt(frozenset(pod.running), now + self.delay)
        if enforcer == "bpf" and self.collisions.happened():
            self.renew(now)
        due = [(debt.attempts, -debt.due, uid) for uid, debt in self.debts.items() if debt.due <= now]
        if due and now >= self.paused_until:
            # The newest pod goes first, so that it does not wait behind a whole node's.
            self.settle(served[min(due)[2]], enforcer == "apparmor")

    def renew(self, now: float) -> None:
        """Each pod gets a further update for each of its containers, after those of new pods."""
        for debt in self.debts.values():
            debt.attempts = min(debt.attempts, max(1, self.BLIND_ATTEMPTS - len(debt.containers)))
            debt.due = min(debt.due, now + self.delay)

    def settle(self, pod: Pod, apparmor: bool) -> None:
        debt = self.debts[pod.uid]
        if apparmor:
            updated = debt.attempts > 0 and not any(map(lacks_rules, filter(None, pod.running.values())))
        else:
            updated = debt.attempts >= self.BLIND_ATTEMPTS
        if updated or debt.attempts >= self.MAX_ATTEMPTS:
            if not updated:
                log(f"the agent has written no rules for {pod.namespace}/{pod.name}")
            debt.due = float("inf")
            return
        self.paused_until = time.monotonic() + self.PAUSE_SECONDS
        try:
            metadata = {"uid": pod.uid, "annotations": {RESYNC_ANNOTATION: f"{time.time():.0f}"}}
            self.api.patch_metadata(f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}", metadata)
            debt.attempts += 1
            debt.due = time.monotonic() + self.delay * (1 if apparmor else self.BLIND_BACKOFF**debt.attempts)
        except REQUEST_ERRORS as error:
            log(f"cannot annotate {pod.namespace}/{pod.name}: {error}")
            debt.due = time.monotonic() + 12 * self.delay


def lacks_rules(profile: str) -> bool:
    """The agent first loads a placeholder, which alone has this heading."""
    try:
        text = Path(env["APPARMOR_DIR"], Path(profile).name).read_text(errors="replace")
    except OSError:
        return False
    return "## == POLICY START == ##" in text
