"""Turns records of the audit log into the events that listeners have asked for, and folds repeats."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from api import Watch
from audit_log import act_of, fields_of
from audits import Audit, Request, literal_start
from denials import MATCHES_NOTHING, SECTION_OF, pattern_of
from desired import users_by_profile
from origins import Actor, Origins, Users
from pods import Pod
from policies import Rule
from processes import Processes
from profiles import State

# Of different events between two batches.
MOST_KEPT = 20_000


class Event(NamedTuple):
    """With its actor's, these are the fields of `KernelEvent` in sdk/kubearmor/feeds/kernel.ts."""

    profile: str
    operation: str
    resource: str
    command: str
    denied: bool
    owner: bool | None


def names(rule: Rule, operation: str, resource: str) -> bool:
    if rule.section != SECTION_OF[operation] or (rule.read_only and operation == "read"):
        return False
    if rule.section == "capabilities":
        return rule.subject in ("", resource)
    pattern = pattern_of(rule.subject + rule.below)
    if pattern is MATCHES_NOTHING:
        return resource.startswith(literal_start(rule.subject))
    return bool(pattern.fullmatch(resource))


@lru_cache(maxsize=4096)
def asking_for(audits: frozenset[Audit], operation: str, resource: str) -> dict[Request, str]:
    """Each with a policy's name, or "". The kernel logs more than was asked for, since its rules are coarser."""
    matching = (each for each in audits if names(each.rule, operation, resource))
    return {each.request: each.policy for each in sorted(matching, key=lambda each: each.policy)}


class Inbox:
    """What one listener has yet to be sent."""

    def __init__(self, request: Request) -> None:
        self.request, self.lock = request, threading.Lock()
        self.events: dict[tuple[Event, Actor], dict[str, Any]] = {}
        self.overflowed = False

    def add(self, event: Event, actor: Actor, pid: str, policy: str) -> None:
        with self.lock:
            if known := self.events.get((event, actor)):
                known["count"] += 1
            elif len(self.events) < MOST_KEPT:
                self.events[event, actor] = {"count": 1, "pid": int(pid), "policy": policy or None}
            else:
                self.overflowed = True

    def take(self) -> tuple[list[dict[str, Any]], bool]:
        with self.lock:
            events, overflowed, self.events, self.overflowed = self.events, self.overflowed, {}, False
        whole = (event._asdict() | actor._asdict() | more for (event, actor), more in events.items())
        return [{name: value for name, value in each.items() if value is not None} for each in whole], overflowed


class Events:
    def __init__(self, state: Callable[[], State], pods: Watch[Pod], processes: Processes) -> None:
        self.state, self.pods, self.origins = state, pods, Origins(processes)
        # It is replaced, never changed.
        self.inboxes: tuple[Inbox, ...] = ()
        self.index: tuple[object, dict[str, Users]] = (None, {})

    def users(self) -> dict[str, Users]:
        """A pod's last records may come after it has gone, so a profile keeps its last users while it is loaded."""
        pods, (indexed, users) = self.pods.items, self.index
        if pods is not indexed:
            kept = {name: each for name, each in users.items() if name in self.state().loaded}
            self.index = pods, (users := kept | users_by_profile(pods.values()))
        return users

    def hear(self, record: str) -> None:
        if not self.inboxes or 'operation="getattr"' in record:  # No rule can deny that.
            return
        fields, users = fields_of(record), self.users()
        label, act, pid = fields.get("profile", ""), act_of(fields), fields.get("pid", "")
        # A source's profile has a further part to its name.
        profile = label if label in users else label.partition("//")[0].rpartition("_")[0]
        if not act or profile not in users or not pid.isdigit():
            return
        owner = fields.get("fsuid") == fields["ouid"] if "ouid" in fields else None
        event = Event(profile, *act, fields.get("comm", ""), fields.get("apparmor") == "DENIED", owner)
        loaded = self.state().loaded.get(profile)
        asking = asking_for(loaded.audits, event.operation, event.resource) if loaded else {}
        for inbox in self.inboxes:
            if event.denied or inbox.request in asking:
                inbox.add(event, self.origins.actor(pid, profile, users[profile]), pid, asking.get(inbox.request, ""))
