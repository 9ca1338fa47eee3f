"""KubeArmor's policies for pods: which containers each selects, and its rules for AppArmor, as the agent reads them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pods import KEY_LENGTH, Container

CONTAINER_LABEL = "kubearmor.io/container.name"

SECTIONS = {
    "process": ("matchPaths", "matchDirectories", "matchPatterns"),
    "file": ("matchPaths", "matchDirectories", "matchPatterns"),
    "network": ("matchProtocols",),
    "capabilities": ("matchCapabilities",),
}
# The fields of v1.7.4. A newer agent may make rules of any other, so it is left to write that profile.
COMMON_FIELDS = {"action", "severity", "tags", "message"}
SPEC_FIELDS = {*COMMON_FIELDS, *SECTIONS, "selector", "syscalls", "presets", "apparmor"}
SECTION_FIELDS = {*COMMON_FIELDS, *(name for names in SECTIONS.values() for name in names), "matchDNSQueries"}
RULE_FIELDS = COMMON_FIELDS | {"path", "execname", "dir", "pattern", "protocol", "capability", "fromSource"}
RULE_FIELDS |= {"recursive", "readOnly", "ownerOnly", "pts", "allowedArgs"}

# Either would end a quoted path early, and have the rest read as rules.
UNQUOTABLE = re.compile(r'["\x00-\x1f]|\\\Z')


class Rule(NamedTuple):
    section: str
    # A path or a glob; a protocol; or a capability.
    subject: str
    # For a directory, the glob that follows its path.
    below: str
    blocks: bool
    read_only: bool
    owner_only: bool
    # The program of its `fromSource`, or "" for every program.
    source: str


class Selector(NamedTuple):
    # None for every namespace but the excluded.
    namespaces: frozenset[str] | None
    excluded: frozenset[str]
    all_labels: frozenset[str]
    any_labels: frozenset[str]
    no_labels: frozenset[str]
    containers: frozenset[str]

    def selects(self, container: Container) -> bool:
        namespace, labels = container.namespace, container.labels
        if namespace in self.excluded if self.namespaces is None else namespace not in self.namespaces:
            return False
        if not self.all_labels <= labels or (self.containers and container.name not in self.containers):
            return False
        if self.no_labels:
            return self.no_labels.isdisjoint(labels)
        return not self.any_labels or not self.any_labels.isdisjoint(labels)


class Policy(NamedTuple):
    created: str
    uid: str
    # Of this version of it.
    key: str
    name: str
    selector: Selector
    rules: frozenset[Rule]
    # The lines of its field `apparmor`.
    native: tuple[str, ...]
    understood: bool
    # Its Audit rules, which reach a profile only while a listener to the kernel's feed asks for them.
    audited: frozenset[Rule]

    @property
    def is_free_form(self) -> bool:
        """Whether it has text of AppArmor's own, or globs, either of which can do more than a path can."""
        return bool(self.native) or any(re.search(r"[*?\[{]", rule.subject.removeprefix("/**/")) for rule in self.rules)

    def unwritable(self) -> str | None:
        """Why one of its rules cannot be put into a profile as the text that it is."""
        for rule in self.rules:
            is_path = rule.section in ("process", "file")
            if UNQUOTABLE.search(rule.subject) if is_path else not re.fullmatch(r"\w+", rule.subject):
                return f"AppArmor cannot be given {rule.subject!r}"
            if UNQUOTABLE.search(rule.source):
                return f"AppArmor cannot be given {rule.source!r}"
        sources = {rule.source for rule in self.rules}
        if len({re.sub("[^a-zA-Z0-9]", "", source) for source in sources}) < len(sources):
            return "two of its sources differ only in punctuation, and so would share a profile"
        return None


def values_of(expressions: list[Any], key: str) -> tuple[frozenset[str] | None, frozenset[str]]:
    """The values of all `In` expressions, if there is one, and those of each `NotIn` that comes before the first."""
    wanted: frozenset[str] | None = None
    unwanted: frozenset[str] = frozenset()
    for each in expressions:
        values = frozenset(each.get("values") or [])
        if each.get("key") != key or (key == "label" and not values):
            continue
        if each.get("operator") == "In":
            wanted = (wanted or frozenset()) | values
        elif each.get("operator") == "NotIn" and wanted is None:
            unwanted |= values
    return wanted, unwanted


def read_selector(selector: Any, namespace: str | None) -> Selector:
    """The twin of sdk/model/security-policy/selects.ts, to which a test holds it."""
    expressions = selector.get("matchExpressions") or []
    labels = dict(selector.get("matchLabels") or {}) if namespace else {}
    # The agent cuts off the first and the last character, whether or not they are brackets.
    containers = frozenset(name.strip() for name in labels.pop(CONTAINER_LABEL, "")[1:-1].split(",") if name)
    namespaces, excluded = (frozenset([namespace]), frozenset()) if namespace else values_of(expressions, "namespace")
    any_labels, no_labels = values_of(expressions, "label")
    all_labels = frozenset(f"{key}={value}" for key, value in labels.items())
    return Selector(namespaces, excluded, all_labels, any_labels or frozenset(), no_labels, containers)


def subjects_of(entry: Any) -> list[str]:
    if words := entry.get("protocol", "").lower() or entry.get("capability"):
        return [word.replace(" ", "").replace("icmpv6", "icmp") for word in words.split(",")]
    if entry.get("execname"):
        return [f"/**/{entry['execname']}"]
    # The agent quotes nothing, so a pattern with a space in it comes with its own quotes.
    subject = entry.get("path") or entry.get("dir") or entry.get("pattern", "").strip('"')
    return [subject] if subject else []


def entries_of(spec: Any) -> Iterator[tuple[str, Any]]:
    for section, lists in SECTIONS.items():
        for name in lists:
            for entry in (spec.get(section) or {}).get(name) or []:
                yield section, entry


def read_rules(spec: Any, *actions: str) -> Iterator[Rule]:
    for section, entry in entries_of(spec):
        action = entry.get("action") or spec[section].get("action") or spec.get("action") or "Block"
        if action not in actions:
            continue
        below = ("{,**}" if entry.get("recursive") else "{,*}") if "dir" in entry else ""
        given = entry.get("fromSource")
        sources = [each["path"] for each in given if each.get("path")] if given else [""]
        flags = action == "Block", bool(entry.get("readOnly")), bool(entry.get("ownerOnly"))
        yield from (Rule(section, each, below, *flags, source) for each in subjects_of(entry) for source in sources)


def can_be_audited(rule: Rule) -> bool:
    """Not a protocol: the kernel would log each use of a socket."""
    if rule.section == "capabilities":
        return bool(re.fullmatch(r"\w+", rule.subject))
    return rule.section != "network" and rule.subject.startswith("/") and not UNQUOTABLE.search(rule.subject)


def is_understood(spec: Any) -> bool:
    return (
        spec.keys() <= SPEC_FIELDS
        and all((spec.get(section) or {}).keys() <= SECTION_FIELDS for section in SECTIONS)
        and all(entry.keys() <= RULE_FIELDS for _, entry in entries_of(spec))
    )


def read_policy(policy: Any) -> Policy:
    metadata, spec = policy["metadata"], policy.get("spec") or {}
    namespace = metadata.get("namespace")
    return Policy(
        created=metadata.get("creationTimestamp", ""),
        uid=metadata["uid"],
        key=f"{metadata['uid'][-KEY_LENGTH:]}.{metadata.get('generation', 0)}",
        name=f"{namespace}/{metadata['name']}" if namespace else metadata["name"],
        selector=read_selector(spec.get("selector") or {}, namespace),
        rules=frozenset(read_rules(spec, "Allow", "Block")),
        native=tuple(line.strip() for line in (spec.get("apparmor") or "").splitlines()),
        understood=is_understood(spec),
        audited=frozenset(filter(can_be_audited, read_rules(spec, "Audit"))),
    )
