"""Reads AppArmor's denials from the kernel's audit log, which has those that the agent's feed misses."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from audit_log import act_of, fields_of
from loader import Loaded
from policies import Rule
from render import is_source_profile, source_profile

# An Allow list denies without a rule, and so may deny any number of different things.
UNLISTED_PER_PROFILE = 8
# A Job's pod may be gone before the receipt with its denial is written.
OUTLIVES_SECONDS = 300
SECTION_OF = {"exec": "process", "read": "file", "write": "file", "network": "network", "capability": "capabilities"}
PROTOCOL_WORDS = {"stream": "tcp", "dgram": "udp", "1": "icmp", "58": "icmp"}
MATCHES_NOTHING = re.compile("(?!)")


class Denial(NamedTuple):
    profile: str
    operation: str
    resource: str
    command: str
    source: str
    at: float


@lru_cache(maxsize=4096)
def pattern_of(glob: str) -> re.Pattern[str]:
    """A glob with more wildcards than these could keep a regular expression busy for hours, and matches nothing."""
    if len(re.findall(r"\*+", glob)) > 2 or glob.count("{") > 4:
        return MATCHES_NOTHING
    parts = {"**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", ",": "|" if "{" in glob else ",", "}": ")"}
    regex = re.sub(
        r"\*\*|\[.*?\]|.",
        lambda m: parts.get(m[0], m[0] if len(m[0]) > 1 else re.escape(m[0])),
        re.sub(r"\*{3,}", "**", glob),
    )
    try:
        return re.compile(regex, re.DOTALL)
    except re.error:
        return re.compile(re.escape(glob))


def is_denied_by(rule: Rule, denial: Denial) -> bool:
    if not rule.blocks or rule.section != SECTION_OF[denial.operation] or rule.source not in ("", denial.source):
        return False
    if rule.section in ("process", "file"):
        permits = rule.read_only and not rule.owner_only and denial.operation == "read"
        return not permits and bool(pattern_of(rule.subject + rule.below).fullmatch(denial.resource))
    words = denial.resource.split()
    return rule.subject in ("all", *words, *map(PROTOCOL_WORDS.get, words))


def rules_behind(denial: Denial, profile: Loaded) -> frozenset[Rule]:
    return frozenset(rule for policy in profile.policies for rule in policy.rules if is_denied_by(rule, denial))


class Denials:
    """Keeps the first denial by each rule, so that one that goes on changes nothing, and hides no other."""

    def __init__(self, profiles: Callable[[], dict[str, Loaded]]) -> None:
        self.profiles = profiles
        self.lock = threading.Lock()
        self.first: dict[str, dict[object, Denial]] = {}
        self.judged_by: dict[str, Loaded] = {}

    def hear(self, record: str) -> None:
        if 'apparmor="DENIED"' not in record:
            return
        fields, profiles = fields_of(record), self.profiles()
        label, denied = fields.get("profile", ""), act_of(fields)
        name = label if label in profiles else next((each for each in profiles if is_source_profile(label, each)), None)
        if not denied or not name:
            return
        sources = (rule.source for policy in profiles[name].policies for rule in policy.rules if rule.source)
        source = next((each for each in sources if source_profile(name, each) == label), "")
        with self.lock:
            self.keep(Denial(name, *denied, fields.get("comm", ""), source, time.time()), profiles[name])

    def keep(self, denial: Denial, profile: Loaded) -> None:
        kept, rules = self.first.setdefault(denial.profile, {}), rules_behind(denial, profile)
        if rules:
            kept.setdefault(rules, denial)
        elif denial.at >= profile.since and sum(isinstance(key, tuple) for key in kept) < UNLISTED_PER_PROFILE:
            kept.setdefault((denial.operation, denial.resource), denial)

    def current(self) -> list[Denial]:
        """Those that the rules now in force account for, oldest first."""
        profiles = self.profiles()
        with self.lock:
            for name in [each for each in self.first if profiles.get(each) is not self.judged_by.get(each, False)]:
                if name in profiles:
                    for denial in self.first.pop(name).values():
                        self.keep(denial, profiles[name])
                elif all(time.time() - denial.at > OUTLIVES_SECONDS for denial in self.first[name].values()):
                    del self.first[name]
            self.judged_by = profiles
            return sorted((denial for kept in self.first.values() for denial in kept.values()), key=lambda d: d.at)
