"""Which rules each profile should have, given the pods that name it. Nothing here touches the node."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache
from os import environ as env
from typing import Any, NamedTuple

from audits import Audit, Request, audits_of
from offers import LOOSE_HEADING
from pods import KEY_LENGTH, PROFILE_PREFIX, Container, Pod
from policies import Policy

POSTURES = ("file", "network", "capabilities")
# What can be a file's name, and needs no quotes in a profile.
VALID_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
RUNTIME_DEFAULT = re.compile(r"cri-containerd\.apparmor\.d|crio-default.*|docker-default")


class Settings(NamedTuple):
    """The agents' ConfigMap."""

    blocking: frozenset[str]
    untracked: frozenset[str]


def read_settings(config_map: Any) -> Settings:
    data = config_map.get("data") or {}
    blocking = (each for each in POSTURES if data.get(f"default{each.title()}Posture") in ("block", "Block"))
    return Settings(frozenset(blocking), frozenset(data.get("untrackedNs", env["UNTRACKED_NAMESPACES"]).split(",")))


class Namespace(NamedTuple):
    name: str
    # Whether each posture that it sets is `block`.
    postures: tuple[tuple[str, bool], ...]


def read_namespace(namespace: Any) -> Namespace:
    annotations = namespace["metadata"].get("annotations", {})
    given = ((each, annotations.get(f"kubearmor-{each}-posture", "").lower()) for each in POSTURES)
    postures = tuple((each, value == "block") for each, value in given if value in ("audit", "block"))
    return Namespace(namespace["metadata"]["name"], postures)


class Selection:
    """The policies and postures of each container, at one moment."""

    def __init__(self, policies: Iterable[Policy], namespaces: Iterable[Namespace], settings: Settings) -> None:
        # By each namespace that they list. Under None are those that list none.
        self.policies: dict[str | None, list[Policy]] = {}
        for policy in policies:
            for namespace in [None] if policy.selector.namespaces is None else policy.selector.namespaces:
                self.policies.setdefault(namespace, []).append(policy)
        self.namespaces = {each.name: each.postures for each in namespaces}
        self.settings = settings
        self.found: dict[Container, tuple[Policy, ...]] = {}

    def policies_of(self, container: Container) -> tuple[Policy, ...]:
        if not container.enforced or container.namespace in self.settings.untracked:
            return ()
        if container not in self.found:
            near = self.policies.get(None, []) + self.policies.get(container.namespace, [])
            selecting = (each for each in near if each.selector.selects(container))
            self.found[container] = tuple(sorted(selecting, key=lambda policy: (policy.created, policy.uid)))
        return self.found[container]

    def postures_of(self, namespace: str) -> frozenset[str]:
        own = dict(self.namespaces.get(namespace, ()))
        return frozenset(each for each in POSTURES if own.get(each, each in self.settings.blocking))


NO_POLICIES = Selection([], [], Settings(frozenset(), frozenset()))


class Memory(NamedTuple):
    """What a profile's file tells the next sidecar."""

    # A digest of the container whose rules it has.
    follows: str = ""
    # The pods that may keep the agent's loose profile. None stands for all that have started.
    loose_for: frozenset[str] | None = frozenset()

    def notes(self) -> list[str]:
        return [f"follows: {self.follows}", f"loose for: {' '.join(sorted(self.loose_for or ()))}".strip()]


def read_memory(text: str) -> Memory:
    if notes := re.match(r"#.*\n# follows: (\w*)\n# loose for:(.*)", text):
        return Memory(notes[1], frozenset(notes[2].split()))
    return Memory(loose_for=None if LOOSE_HEADING in text else frozenset())


class Desired(NamedTuple):
    policies: tuple[Policy, ...]
    postures: frozenset[str]
    privileged: bool
    memory: Memory
    out_of_reach: frozenset[str] | None
    # The keys of the policies of its other pods, whose rules come to the same.
    also: frozenset[str]
    audits: frozenset[Audit]


class Misfits(NamedTuple):
    """The keys of the pods that have other rules than they should."""

    conflicts: set[str]
    loose: set[str]


def users_by_profile(pods: Iterable[Pod]) -> dict[str, list[tuple[Pod, Container]]]:
    users: dict[str, list[tuple[Pod, Container]]] = {}
    for pod in pods:
        for name, container in pod.profiles:
            if VALID_NAME.fullmatch(name) and not RUNTIME_DEFAULT.fullmatch(name):
                users.setdefault(name, []).append((pod, container))
    return users


@lru_cache(maxsize=1024)
def digest_of(container: Container) -> str:
    parts = (sorted(part) if isinstance(part, frozenset) else part for part in container)
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:KEY_LENGTH]


def followed(name: str, users: list[tuple[Pod, Container]], memory: Memory) -> Container:
    """Neither a pod that comes later nor one whose labels change takes a profile from those that had it."""
    separator = "_" if "_" in name else "-"

    def rank(user: tuple[Pod, Container]) -> tuple[bool, bool, str, str]:
        pod, container = user
        is_own = name.startswith(f"{PROFILE_PREFIX}{pod.namespace}{separator}")
        return not is_own, digest_of(container) != memory.follows, pod.created, pod.uid

    return min(users, key=rank)[1]


def effect_of(policies: tuple[Policy, ...]) -> frozenset[object]:
    return frozenset(part for policy in policies for part in (*policy.rules, *policy.native))


def desire(
    name: str,
    users: list[tuple[Pod, Container]],
    memory: Memory,
    selection: Selection,
    privileged: frozenset[str],
    requests: frozenset[Request] = frozenset(),
) -> tuple[Desired, Misfits]:
    """`privileged` names the node's loose profiles."""
    own = followed(name, users, memory)
    policies, postures = selection.policies_of(own), selection.postures_of(own.namespace)
    conflicts: set[str] = set()
    also: set[str] = set()
    for pod, other in users:
        if other == own:
            continue
        theirs = selection.policies_of(other)
        is_alike = (other.namespace, other.privileged) == (own.namespace, own.privileged)
        if is_alike and (theirs == policies or effect_of(theirs) == effect_of(policies)):
            also |= {policy.key for policy in theirs}
        else:
            conflicts.add(pod.key)
    started = frozenset(pod.key for pod, container in users if pod.started and not container.privileged)
    loose_for = started if memory.loose_for is None else memory.loose_for & {pod.key for pod, _ in users}
    loose = {pod.key for pod, _ in users} if loose_for else set()
    out_of_reach = privileged - {name} if own.shares_processes else None
    memory = Memory(digest_of(own), loose_for)
    audits = frozenset(
        audit
        for request in requests
        for container in {container for _, container in users}
        for audit in audits_of(request, container, selection.policies_of(container))
    )
    desired = Desired(policies, postures, own.privileged, memory, out_of_reach, frozenset(also), audits)
    return desired, Misfits(conflicts, loose)
