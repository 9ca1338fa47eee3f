"""Tells the cluster which policies have reached which profiles. sdk/model/receipt.ts describes the format."""

from __future__ import annotations

import hashlib
import json
import time
from functools import lru_cache
from os import environ as env
from typing import Any

from api import REQUEST_ERRORS, Api, backoff, log
from denials import Denial
from node import REPAIR_SECONDS
from pods import KEY_LENGTH, PROFILE_PREFIX
from profiles import State

RECEIPT_ANNOTATION = "pulumi-kubearmor/receipt"
# An object's annotations may take 256 KiB in all.
MAX_DENIALS = 128
MAX_REFUSED = 64
RESOURCE_LENGTH = 200
# While one profile after another is being loaded, not each is worth a write.
BUSY_SECONDS = 5


@lru_cache(maxsize=1024)
def profile_key(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:KEY_LENGTH]


def describe_profiles(state: State) -> dict[str, Any]:
    groups: dict[tuple[frozenset[str], frozenset[str]], list[str]] = {}
    for name, loaded in state.loaded.items():
        keys = frozenset(policy.key for policy in loaded.policies if policy.understood)
        also = frozenset() if loaded.refused else loaded.desired.also
        groups.setdefault((keys | also, loaded.allow_lists), []).append(profile_key(name))
    policies = sorted({key for keys, _ in groups for key in keys})
    bits = {key: 1 << index for index, key in enumerate(policies)}
    described = [
        {"policies": f"{sum(bits[key] for key in keys):x}", "allowLists": sorted(lists), "profiles": sorted(profiles)}
        for (keys, lists), profiles in groups.items()
    ]
    refused = {key: why for loaded in state.loaded.values() for key, why in loaded.refused.items()}
    return {
        "policies": policies,
        "groups": sorted(described, key=lambda group: group["profiles"]),
        "passedThrough": sorted(profile_key(name) for name in state.others if name.startswith(PROFILE_PREFIX)),
        "refused": dict(sorted(refused.items())[:MAX_REFUSED]),
        "conflicts": sorted(state.conflicts),
        "loose": sorted(state.loose),
    }


def describe_denial(denial: Denial) -> dict[str, Any]:
    described = denial._asdict() | {"profile": profile_key(denial.profile), "at": int(denial.at)}
    described["resource"] = denial.resource[:RESOURCE_LENGTH]
    return {name: value for name, value in described.items() if name != "source" or value}


class Receipt:
    """It is written when it changes, and renewed every five minutes, by which a reader knows that it still can be."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.path = f"/api/v1/namespaces/{env['POD_NAMESPACE']}/pods/{env['POD_NAME']}"
        self.state: State | None = None
        self.profiles: dict[str, Any] = {}
        self.written: object = None
        self.written_at = self.due = 0.0
        self.failures = 0

    def publish(self, state: State, seen: set[str], denials: list[Denial] | None, feed: object, busy: bool) -> None:
        now = time.monotonic()
        if (busy and now < self.written_at + BUSY_SECONDS) or (self.failures and now < self.due):
            return
        if state != self.state:
            self.state, self.profiles = state, describe_profiles(state)
        content = (self.profiles, seen, denials, feed)
        if content == self.written and now < self.due:
            return
        receipt = {"at": int(time.time()), **self.profiles, "seen": sorted(seen)}
        if denials is not None:
            receipt["denials"] = [describe_denial(denial) for denial in denials[-MAX_DENIALS:]]
        if feed:
            receipt["feed"] = feed
        try:
            text = json.dumps(receipt, separators=(",", ":"), ensure_ascii=False)
            self.api.patch_metadata(self.path, {"annotations": {RECEIPT_ANNOTATION: text}})
            self.written, self.written_at, self.due, self.failures = content, now, now + REPAIR_SECONDS, 0
        except REQUEST_ERRORS as error:
            log(f"cannot write the receipt: {error}")
            self.failures += 1
            self.due = now + backoff(self.failures)
