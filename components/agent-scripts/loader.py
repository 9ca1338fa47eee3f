"""Puts one profile into the kernel, with every policy that AppArmor's parser takes."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

from api import log
from apparmor import Folder, ParserError, refusal_of
from desired import Desired
from policies import Policy
from render import Content, is_source_profile, render

MESSAGE_LENGTH = 200


class Loaded(NamedTuple):
    """A profile as the kernel has it."""

    desired: Desired
    # The policies that are in it.
    policies: tuple[Policy, ...]
    # The parser's message on each of the others, by the policy's key.
    refused: dict[str, str]
    allow_lists: frozenset[str]
    # When its load began.
    since: float


def content_of(desired: Desired, policies: tuple[Policy, ...]) -> Content:
    return Content(
        rules=frozenset(rule for policy in policies for rule in policy.rules),
        native=tuple(line for policy in policies for line in policy.native),
        postures=desired.postures,
        loose=desired.privileged or bool(desired.memory.loose_for),
        out_of_reach=desired.out_of_reach,
    )


class Loader:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        # Policies that the parser refuses in any profile, by their keys.
        self.refused: dict[str, str] = {}

    def load(self, name: str, desired: Desired, before: Loaded | None, kernel: set[str]) -> Loaded:
        """It raises, and the kernel keeps what it has, if the fault is no policy's."""
        since = time.time()
        sources = [label for label in kernel if is_source_profile(label, name)]

        def text_of(policies: tuple[Policy, ...]) -> str:
            return render(name, content_of(desired, policies), desired.memory.notes(), sources)

        refused = {each.key: why for each in desired.policies if (why := self.refused.get(each.key, each.unwritable()))}
        policies = usable(desired, refused, before)
        text = text_of(policies)
        is_there = name in kernel and (before or self.folder.trusted) and text == self.folder.read(name)
        try:
            if not is_there:
                self.folder.load(name, text)
        except ParserError:
            if refusal_of(text_of(())):
                raise
            refused |= self.find_refused((), policies, text_of)
            policies = usable(desired, refused, before)
            self.folder.load(name, text_of(policies))
        return Loaded(desired, policies, refused, content_of(desired, policies).allow_lists(), since)

    def find_refused(
        self, taken: tuple[Policy, ...], policies: tuple[Policy, ...], text_of: Callable[[tuple[Policy, ...]], str]
    ) -> dict[str, str]:
        """By halves. Of two policies that do not go together, the newer is refused."""
        message = refusal_of(text_of(taken + policies)) if policies else None
        if message is None:
            return {}
        if len(policies) == 1:
            log(f"AppArmor refuses the policy {policies[0].name}: {message}")
            refused = {policies[0].key: message[:MESSAGE_LENGTH]}
            if not taken or refusal_of(text_of(policies)):
                self.refused |= refused
            return refused
        older, newer = policies[: len(policies) // 2], policies[len(policies) // 2 :]
        refused = self.find_refused(taken, older, text_of)
        return refused | self.find_refused(taken + tuple(p for p in older if p.key not in refused), newer, text_of)


def usable(desired: Desired, refused: dict[str, str], before: Loaded | None) -> tuple[Policy, ...]:
    """A policy that is changed into one that is refused stays in force as it was."""
    earlier = {policy.uid: policy for policy in before.policies if policy.key not in refused} if before else {}
    chosen = (earlier.get(policy.uid) if policy.key in refused else policy for policy in desired.policies)
    return tuple(policy for policy in chosen if policy)
