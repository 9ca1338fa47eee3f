"""The text of a profile: the runtime's default, narrowed by policies that mean what they mean to the agent."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from audits import with_audits
from policies import Rule

# An agent takes over a file with these words, and leaves any other alone.
MANAGED = "Managed by KubeArmor"
# The agent's names have no underscore and the controller's have three, so none is that of a source's profile.
OWN_NAME = re.compile(r"kubearmor-[^_]+(?:(?:_[^_]+){3})?")
FLAGS = "flags=(attach_disconnected,mediate_deleted)"

# The posture that makes a list of each section's Allow rules, and the rule that such a list replaces.
POSTURE_OF = {"process": "file", "file": "file", "network": "network", "capabilities": "capabilities"}
ALLOW_ALL = {"file": "file,", "network": "network,", "capabilities": "capability,"}

UNPRIVILEGED_PEERS = "{kubearmor-*,kubearmor-*//**,cri-containerd.apparmor.d,crio-default*,docker-default}"

# A runtime does not confine a privileged container at all.
LOOSE = ["mount,", "umount,", "pivot_root,", "signal,", "ptrace,", "unix,", "dbus,", "change_profile,"]
# Under the node's own ABI, AppArmor 4 denies user namespaces too, and an older parser has no rule that allows them.
LOOSE_ABI = "abi/3.0"

# What containerd's default profile allows and denies. test/node compares the two on a kernel.
STRICT = [
    "umount,",
    "signal (receive) peer={runc,crun},",
    # Only a process that can see this one can signal it, and its own profile says whether it may.
    f"signal (receive) peer={UNPRIVILEGED_PEERS},",
    "deny mount,",
    "deny @{PROC}/* w,",
    "deny @{PROC}/{sysrq-trigger,mem,kmem,kcore} rwklx,",
    # Below /proc only a process's own folder and sys/kernel/shm* may be written.
    "deny @{PROC}/{[^1-9],[^1-9][^0-9],[^1-9s][^0-9y][^0-9s],[^1-9][^0-9][^0-9][^0-9]*}/** w,",
    "deny @{PROC}/sys/{[^k]**,kernel/?,kernel/??,kernel/[^s][^h][^m]**} w,",
    # Below /sys only fs/cgroup may.
    "deny /sys/{[^f],f[^s],fs/[^c],fs/c[^g],fs/cg[^r]}*/** wklx,",
    "deny /sys/{firmware,kernel/security,devices/virtual/powercap}/** rwklx,",
]


class Content(NamedTuple):
    rules: frozenset[Rule] = frozenset()
    native: tuple[str, ...] = ()
    # Those of `file`, `network` and `capabilities` whose posture is `block`.
    postures: frozenset[str] = frozenset()
    loose: bool = False
    # If its containers can see other containers' processes: the privileged profiles, which they must not touch.
    out_of_reach: frozenset[str] | None = None
    # What the kernel is to log although it is permitted.
    audited: frozenset[Rule] = frozenset()

    def allow_lists(self, source: str = "") -> frozenset[str]:
        """As for the agent, an Allow rule with a source makes a list for all other programs too."""
        own = (rule for rule in self.rules if not rule.blocks and source in ("", rule.source))
        return self.postures & {POSTURE_OF[rule.section] for rule in own}


def source_prefix(profile: str) -> str:
    return f"{profile}_"


def source_profile(profile: str, source: str) -> str:
    """The agent's own name for it, which a process may have had since before this sidecar."""
    return source_prefix(profile) + re.sub("[^a-zA-Z0-9]", "", source)


def is_source_profile(label: str, profile: str) -> bool:
    prefix = source_prefix(profile)
    return label.startswith(prefix) and label[len(prefix) :].partition("//")[0].isalnum()


def base_lines(name: str, content: Content, allow_lists: frozenset[str]) -> Iterator[str]:
    yield "#include <abstractions/base>"
    yield from (line for posture, line in ALLOW_ALL.items() if posture not in allow_lists)
    yield "/lib/x86_64-linux-gnu/** rm,"  # The agent spares an Allow list the C library.
    if content.loose:
        yield from LOOSE
        return
    yield from STRICT
    peers = family(name) if content.out_of_reach is None else UNPRIVILEGED_PEERS
    yield from (f"signal (send) peer={peers},", f"ptrace (trace,read) peer={peers},")
    for peer in map(family, sorted(content.out_of_reach or ())):
        yield from (f"deny signal (send) peer={peer},", f"deny ptrace (trace,read) peer={peer},")


def family(name: str) -> str:
    """A glob for a profile and those of its sources."""
    return f"{{{name},{source_prefix(name)}*,{source_prefix(name)}*//**}}"


def rule_lines(rule: Rule) -> list[str]:
    """A denial is audited, since AppArmor would otherwise keep it out of the kernel's log."""
    verb = "audit deny " if rule.blocks else ""
    if rule.section == "network":
        return [f"{verb}network," if rule.subject == "all" else f"{verb}network {rule.subject},"]
    if rule.section == "capabilities":
        return [f"{verb}capability {rule.subject},"]
    path, is_program = f'"{rule.subject}{rule.below}"', rule.section == "process"
    if not rule.blocks:
        allowed = "ix" if is_program else "klr" if rule.read_only else "klmrw"
        return [f"{'owner ' if rule.owner_only else ''}{path} {allowed},"]
    denied = "x" if is_program else "klmrw"
    if not rule.owner_only:
        return [f"{verb}{path} {'klw' if rule.read_only else denied},"]
    owners = f"{verb}owner {path} klw," if rule.read_only else f"owner {path} {'ix' if is_program else denied},"
    return [owners, f"{verb}other {path} {denied},"]


def lines_of(rules: Iterable[Rule]) -> list[str]:
    return [line for rule in sorted(rules) for line in rule_lines(rule)]


def allows_program(rule: Rule) -> bool:
    return rule.section == "process" and not rule.blocks


def overrides(own: Rule, common: Rule) -> bool:
    """A source's rule takes the place of a common one on the same thing, or on anything in its directory."""
    if own.section != common.section or not common.subject.startswith(own.subject):
        return False
    rest = common.subject[len(own.subject) :]
    return not rest or own.below == "{,**}" or (own.below == "{,*}" and "/" not in rest)


def block(name: str, lines: Iterable[str]) -> list[str]:
    return [f'profile "{name}" {FLAGS} {{', *(f"  {line}" for line in lines), "}"]


class Renderer:
    def __init__(self, name: str, content: Content) -> None:
        self.name, self.content = name, content
        self.sources = sorted({rule.source for rule in content.rules} - {""})
        # A source is run by a rule of its own, which moves it to its profile.
        self.common = [
            r for r in content.rules if not r.source and not (allows_program(r) and r.subject in self.sources)
        ]

    def base(self, source: str = "") -> Iterator[str]:
        return base_lines(self.name, self.content, self.content.allow_lists(source))

    def transition(self, source: str) -> str:
        return f'"{source}" px -> {source_profile(self.name, source)},'

    def main(self) -> Iterator[str]:
        # As for the agent, an Allow rule for programs by a glob permits nothing, except to a source.
        rules = lines_of(r for r in self.common if not (allows_program(r) and re.search(r"[\[*+?$|]", r.subject)))
        yield from with_audits([*self.base(), *rules, *map(self.transition, self.sources)], self.content.audited)
        yield from (re.sub(r"^deny\b", "audit deny", line) for line in self.content.native)

    def of_source(self, source: str) -> Iterator[str]:
        own = [rule for rule in self.content.rules if rule.source == source]
        rules = own + [rule for rule in self.common if not any(overrides(each, rule) for each in own)]
        yield from (*self.base(source), f'"{source}" rix,', *lines_of(r for r in rules if not allows_program(r)))
        # A program that the source is allowed to run does not inherit the source's rules.
        programs = {rule.subject: rule for rule in sorted(rules) if allows_program(rule) and not rule.below}
        for program, rule in programs.items():
            owner = "owner " if rule.owner_only else ""
            if program not in self.sources:
                yield f'{owner}"{program}" cx,'
                yield from block(program, self.of_child(program))
            elif program != source:
                yield owner + self.transition(program)

    def of_child(self, program: str) -> list[str]:
        rules = lines_of(r for r in self.common if not allows_program(r))
        return with_audits([*self.base(), f'"{program}" rix,', *rules], self.content.audited)


def render(
    name: str, content: Content, notes: Iterable[str] = (), loaded: Iterable[str] = (), has_abi: bool = False
) -> str:
    """`loaded` names the kernel's profiles of its sources. To unload one would leave a process unconfined."""
    renderer = Renderer(name, content)
    lines = [f"# {MANAGED}, through the sidecar of pulumi-kubearmor.", *(f"# {note}" for note in notes)]
    if content.loose and has_abi:
        lines.append(f"abi <{LOOSE_ABI}>,")
    lines += ["#include <tunables/global>", *block(name, renderer.main())]
    sources = {
        source_profile(name, source): with_audits(renderer.of_source(source), content.audited)
        for source in renderer.sources
    }
    # The process of a rule that is gone keeps its profile, which now gets the common rules.
    for label in sorted(loaded):
        parent, _, child = label.partition("//")
        body = sources.setdefault(parent, list(renderer.main()))
        if child and block(child, [])[0] not in body:
            body += block(child, renderer.of_child(child))
    return "\n".join(lines + [line for each in sorted(sources) for line in block(each, sources[each])]) + "\n"
