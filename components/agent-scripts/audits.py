"""What a listener to the kernel's feed asks to hear, and the lines of a profile that have the kernel log it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from pods import Container
from policies import Policy, Rule

RECURSIVE = "{,**}"
EVERYTHING = {
    "process": Rule("process", "/", RECURSIVE, False, False, False, ""),
    "file": Rule("file", "/", RECURSIVE, False, False, False, ""),
    "write": Rule("file", "/", RECURSIVE, False, True, False, ""),
    "capabilities": Rule("capabilities", "", "", False, False, False, ""),
}
PATH_GRANT = re.compile(r'(owner |)"(.*)" (\w+)( -> \S+|),')
CAPABILITY_GRANT = re.compile(r"capability ?(\w*),")


class Scope(NamedTuple):
    namespace: str
    labels: frozenset[str]
    rules: frozenset[Rule]


class Request(NamedTuple):
    """The twin of `KernelAudit` in sdk/kubearmor/feeds/kernel.ts."""

    policies: frozenset[str]
    everything: frozenset[Scope]


class Audit(NamedTuple):
    request: Request
    # The name of the policy whose rule it is, or "" if the request is for everything.
    policy: str
    rule: Rule


def read_request(given: Any) -> Request:
    def read_scope(scope: Any) -> Scope:
        labels = frozenset(f"{key}={value}" for key, value in scope.get("labels", {}).items())
        return Scope(scope["namespace"], labels, frozenset(EVERYTHING[kind] for kind in scope["kinds"]))

    return Request(frozenset(map(str, given["policies"])), frozenset(map(read_scope, given["everything"])))


def audits_of(request: Request, container: Container, policies: Iterable[Policy]) -> Iterator[Audit]:
    for scope in request.everything:
        if container.enforced and scope.namespace == container.namespace and scope.labels <= container.labels:
            yield from (Audit(request, "", rule) for rule in scope.rules)
    for policy in policies:
        name = policy.name.rpartition("/")[2]
        if policy.audited and any(fnmatchcase(name, glob) for glob in request.policies):
            yield from (Audit(request, name, rule) for rule in policy.audited)


def literal_start(glob: str) -> str:
    return re.split(r"[*?\[{\\@]", glob, maxsplit=1)[0]


def overlap(granted: str, audited: str) -> str | None:
    """A glob for all that both match, which never matches more than `granted` does."""
    start, other = literal_start(granted), literal_start(audited)
    if granted == start + RECURSIVE and other.startswith(start):
        return audited
    return granted if start.startswith(other) or other.startswith(start) else None


def modes_of(granted: str, rule: Rule) -> str:
    if rule.section == "process":
        return "ix" if "ix" in granted else ""
    return "".join(mode for mode in ("klw" if rule.read_only else "klmrw") if mode in granted)


def path_lines(lines: list[str], rules: list[Rule]) -> Iterator[str]:
    spelt_out = (f'"/{RECURSIVE}" klmrwix,' if line == "file," else line for line in lines)
    grants = [match for match in map(PATH_GRANT.fullmatch, spelt_out) if match]
    # A path has one way to be run, so a program that moves to another profile is audited by that very rule.
    moves = {grant[2]: grant[0] for grant in grants if grant[3] in ("px", "cx")}
    for rule in rules:
        for owner, granted, modes, _ in (grant.groups() for grant in grants):
            path, audited = overlap(granted, rule.subject + rule.below), modes_of(modes, rule)
            if path in moves and rule.section == "process":
                yield moves[path]
            elif path and audited:
                yield f'{owner}"{path}" {audited},'


def capability_lines(lines: list[str], rules: list[Rule]) -> Iterator[str]:
    for granted in (match[1] for match in map(CAPABILITY_GRANT.fullmatch, lines) if match):
        for audited in (rule.subject for rule in rules):
            if granted == audited or not granted or not audited:
                yield f"capability {granted or audited}".strip() + ","


def with_audits(body: Iterable[str], rules: frozenset[Rule]) -> list[str]:
    """An `audit` rule also permits. So each is cut from a rule that the profile has, and widens no Allow list."""
    lines = list(body)
    if not rules:
        return lines
    on_paths = [rule for rule in rules if rule.section != "capabilities"]
    audited = {*path_lines(lines, on_paths), *capability_lines(lines, list(rules.difference(on_paths)))}
    return lines + [f"audit {line}" for line in sorted(audited)]
