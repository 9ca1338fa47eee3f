"""Puts one profile into the kernel, with every policy that AppArmor's parser takes."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from api import log
from apparmor import CHECK_SECONDS, PARSER_SECONDS, Folder, ParserError, declared_in, refusal_of
from audits import Audit
from desired import Desired
from policies import Policy
from render import OWN_NAME, Content, is_source_profile, render

MESSAGE_LENGTH = 200


class Loaded(NamedTuple):
    """A profile as the kernel has it."""

    desired: Desired
    # The policies that are in it.
    policies: tuple[Policy, ...]
    # The parser's message on each of the others, by the policy's key.
    refused: dict[str, str]
    allow_lists: frozenset[str]
    # When the load of these rules began.
    since: float
    # None of the desired ones, if the parser refuses any.
    audits: frozenset[Audit]


def content_of(desired: Desired, policies: tuple[Policy, ...]) -> Content:
    return Content(
        rules=frozenset(rule for policy in policies for rule in policy.rules),
        native=tuple(line for policy in policies for line in policy.native),
        postures=desired.postures,
        loose=desired.privileged or bool(desired.memory.loose_for),
        out_of_reach=desired.out_of_reach,
    )


def has_rules(loaded: Loaded | None, desired: Desired) -> bool:
    """Whether it already permits and denies what it should."""
    return loaded is not None and content_of(loaded.desired, loaded.policies) == content_of(desired, desired.policies)


class Loader:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        # Policies that the parser refuses in any profile, by their keys.
        self.refused: dict[str, str] = {}
        self.checked: set[str] = set()

    def keep_only(self, keys: set[str]) -> None:
        """Forgets the versions of policies that the cluster no longer has."""
        self.checked &= keys
        self.refused = {key: message for key, message in self.refused.items() if key in keys}

    def load(self, name: str, desired: Desired, before: Loaded | None, kernel: set[str]) -> Loaded:
        """It raises, and the kernel keeps what it has, if the fault is no policy's. No listener holds a rule up."""
        if desired.audits:
            try:
                return self.load_with(desired.audits, name, desired, before, kernel)
            except ParserError as error:
                log(f"cannot have {name} audit: {error}")
        return self.load_with(frozenset(), name, desired, before, kernel)

    def load_with(
        self, audits: frozenset[Audit], name: str, desired: Desired, before: Loaded | None, kernel: set[str]
    ) -> Loaded:
        since = time.time()
        sources = [label for label in kernel if is_source_profile(label, name)]

        @cache
        def text_of(policies: tuple[Policy, ...]) -> str:
            content = content_of(desired, policies)._replace(audited=frozenset(audit.rule for audit in audits))
            return render(name, content, desired.memory.notes(), sources, self.folder.has_abi)

        def is_there(text: str) -> bool:
            return name in kernel and bool(before or self.folder.trusted) and text == self.folder.read(name)

        if not is_there(text_of(desired.policies)):
            for policy in desired.policies:
                self.check(policy)
        refused = {each.key: self.refused[each.key] for each in desired.policies if each.key in self.refused}
        policies = usable(desired, refused, before)
        try:
            if not is_there(text := text_of(policies)):
                self.folder.load(name, text, CHECK_SECONDS if audits else PARSER_SECONDS)
        except ParserError:
            if audits or refusal_of(text_of(())):
                raise
            refused |= self.find_refused((), policies, text_of)
            policies = usable(desired, refused, before)
            self.folder.load(name, text_of(policies))
        content = content_of(desired, policies)
        if before and name in kernel and content == content_of(before.desired, before.policies):
            since = before.since  # Its denials so far are still those of the rules in force.
        return Loaded(desired, policies, refused, content.allow_lists(), since, audits)

    def load_as_it_is(self, name: str, text: str) -> None:
        """The agent writes a policy's text unquoted, so its file may declare any profile."""
        # It names the profiles of sources after the part before any dot, which can spell another workload's name.
        strangers = [
            each
            for each in declared_in(text) - {name}
            if OWN_NAME.fullmatch(each) or not is_source_profile(each, name.split(".")[0])
        ]
        if strangers:
            raise ParserError(f"the agent's file also declares {strangers[0]}")
        self.folder.load(name, text)

    def check(self, policy: Policy) -> None:
        """Each version of a policy is tried once, alone, before it can reach another's profile or hold one up."""
        if policy.key in self.checked:
            return
        self.checked.add(policy.key)
        message = policy.unwritable() or (free_form_refusal(policy) if policy.is_free_form else None)
        if message:
            log(f"the policy {policy.name} is refused: {message}")
            self.refused[policy.key] = message[:MESSAGE_LENGTH]

    def find_refused(
        self, taken: tuple[Policy, ...], policies: tuple[Policy, ...], text_of: Callable[[tuple[Policy, ...]], str]
    ) -> dict[str, str]:
        """By halves. Of two policies that do not go together, the newer is refused."""
        message = refusal_of(text_of(taken + policies)) if policies else None
        if message is None:
            return {}
        if len(policies) == 1:
            log(f"the policy {policies[0].name} is refused: {message}")
            refused = {policies[0].key: message[:MESSAGE_LENGTH]}
            if not taken or refusal_of(text_of(policies)):
                self.refused |= refused
            return refused
        older, newer = policies[: len(policies) // 2], policies[len(policies) // 2 :]
        refused = self.find_refused(taken, older, text_of)
        return refused | self.find_refused(taken + tuple(p for p in older if p.key not in refused), newer, text_of)


def free_form_refusal(policy: Policy) -> str | None:
    content = Content(policy.rules, policy.native)
    text = render("kubearmor-check", content)
    if message := refusal_of(text, CHECK_SECONDS):
        return message
    if policy.native and declared_in(text) != declared_in(render("kubearmor-check", content._replace(native=()))):
        return "its field apparmor closes the profile, and declares another"
    return None


def usable(desired: Desired, refused: dict[str, str], before: Loaded | None) -> tuple[Policy, ...]:
    """A policy that is changed into one that is refused stays in force as it was."""
    earlier = {policy.uid: policy for policy in before.policies if policy.key not in refused} if before else {}
    chosen = (earlier.get(policy.uid) if policy.key in refused else policy for policy in desired.policies)
    return tuple(policy for policy in chosen if policy)
