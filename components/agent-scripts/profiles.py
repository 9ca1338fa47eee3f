"""Keeps the node's AppArmor profiles equal to what its pods and the policies ask for.

The agent writes a profile only while it runs and while some container of that profile does, and by whichever pod it
met last. So the sidecar is the one writer, and a profile never exists without its rules.
"""

from __future__ import annotations

import threading
import time
from os import environ as env
from typing import Any, NamedTuple

from api import POLICY_PATHS, Api, Watch, log
from apparmor import HOST_PROFILE, Folder, ParserError, loaded_profiles, parse_text, unload
from audits import Request
from desired import (
    NO_POLICIES,
    Desired,
    Memory,
    Misfits,
    Selection,
    desire,
    read_memory,
    read_namespace,
    read_settings,
    users_by_profile,
)
from host_profile import HostProfile
from loader import Loaded, Loader, has_rules
from offers import Offer, Offers
from pods import Pod
from policies import read_policy
from processes import labels_in_use
from render import OWN_NAME, Content, is_source_profile, render

SELF_TEST = "kubearmor-self-test"
LOAD_ERRORS = (ParserError, OSError)
# How often a load that failed is tried again, and the kernel is asked whether somebody has unloaded a profile.
CHECK_SECONDS = 30


class State(NamedTuple):
    loaded: dict[str, Loaded]
    # The keys of the pods that have another pod's rules.
    conflicts: frozenset[str]
    # The keys of those that have the loose profile of an earlier agent.
    loose: frozenset[str]
    # The profiles that pods name and that we do not write.
    others: frozenset[str]
    # The requests of the kernel's feed that the profiles audit for, and by profile those that it cannot.
    served: frozenset[Request]
    unaudited: dict[str, frozenset[Request]]


NO_PROFILES = State({}, frozenset(), frozenset(), frozenset(), frozenset(), {})


def unaudited(plan: dict[str, tuple[Desired, Misfits]], loaded: dict[str, Loaded]) -> dict[str, frozenset[Request]]:
    wanted = ((name, desired.audits) for name, (desired, _) in plan.items() if desired.audits)
    lacking = ((name, audits - loaded[name].audits if name in loaded else audits) for name, audits in wanted)
    return {name: frozenset(audit.request for audit in audits) for name, audits in lacking if audits}


class Profiles(threading.Thread):
    def __init__(self, api: Api, pods: Watch[Pod]) -> None:
        super().__init__(daemon=True)
        self.pods, self.changed = pods, pods.changed
        self.policies = [Watch(api, path, {}, read_policy, self.changed) for path in POLICY_PATHS]
        self.namespaces = Watch(api, "/api/v1/namespaces", {}, read_namespace, self.changed)
        config_maps = f"/api/v1/namespaces/{env['POD_NAMESPACE']}/configmaps"
        label = {"labelSelector": "kubearmor-app=kubearmor-configmap"}
        self.settings = Watch(api, config_maps, label, read_settings, self.changed)
        self.sources: list[Watch[Any]] = [*self.policies, self.namespaces, self.settings]
        self.selection, self.selected_from = NO_POLICIES, [object() for _ in self.sources]

        self.folder, self.offers = Folder(), Offers()
        self.loader, self.host = Loader(self.folder), HostProfile(self.offers)
        self.lock = threading.Lock()
        self.memory = {name: read_memory(self.folder.read(name) or "") for name in self.folder.managed()}
        self.planned: dict[str, tuple[object, tuple[Desired, Misfits]]] = {}
        self.passed: dict[str, Offer] = {}
        self.failed: dict[str, tuple[object, float]] = {}
        self.unused_since: dict[str, float] = {}
        self.prune_at = 0.0
        self.requests: frozenset[Request] = frozenset()
        self.unused_seconds = float(env.get("UNUSED_SECONDS", "10"))

        # Other threads read these. `state` is replaced, never changed.
        self.state = NO_PROFILES
        self.settled = threading.Event()
        self.busy = self.cannot_load = self.lifted = False

    def run(self) -> None:
        for watch in self.sources:
            watch.start()
        self.await_parser()
        for each in [self.pods, *self.sources]:
            each.listed.wait()
        while True:
            self.changed.clear()
            with self.lock:
                if self.lifted:
                    return
                self.busy = not self.reconcile()
            if not self.busy:
                self.settled.set()
            self.changed.wait(min(self.unused_seconds, CHECK_SECONDS) if self.unused_since else CHECK_SECONDS)

    def is_broken(self) -> bool:
        return not self.is_alive() or any(watch.ident and not watch.is_alive() for watch in self.sources)

    def notice(self, agent_is_up: bool) -> None:
        """The main loop calls this every second, since no watch shows what the agent does."""
        was_up = self.host.agent_up_since
        self.host.agent_up_since = (was_up or time.time()) if agent_is_up else None
        if self.settled.is_set() and time.monotonic() > self.prune_at:
            self.prune_at = time.monotonic() + CHECK_SECONDS
            self.offers.prune({HOST_PROFILE, *users_by_profile(self.pods.items.values())})
        if self.offers.refresh() or was_up != self.host.agent_up_since:
            self.changed.set()

    def audit(self, requests: frozenset[Request]) -> None:
        self.requests = requests
        self.changed.set()

    def is_recent(self) -> bool:
        return all(watch.is_recent() for watch in [self.pods, *self.sources])

    def await_parser(self) -> None:
        """Where no profile can be loaded, the node must not be labelled as one to send pods with a profile to."""
        while True:
            try:
                with self.lock:
                    parse_text("--replace", render(SELF_TEST, Content()))
                    unload([SELF_TEST])
                self.cannot_load = False
                return
            except LOAD_ERRORS as error:
                log(f"cannot load a profile: {error}")
                self.cannot_load = True
                time.sleep(CHECK_SECONDS)

    def current_selection(self) -> Selection:
        sources: list[object] = [watch.items for watch in self.sources]
        if any(now is not before for now, before in zip(sources, self.selected_from)):
            self.selected_from = sources
            policies = [policy for watch in self.policies for policy in watch.items.values()]
            self.loader.keep_only({policy.key for policy in policies})
            # Without their ConfigMap the agents keep the settings that they have.
            fallback = read_settings({}) if self.selection is NO_POLICIES else self.selection.settings
            settings = next(iter(self.settings.items.values()), fallback)
            self.selection = Selection(policies, self.namespaces.items.values(), settings)
        return self.selection

    def plan(self, selection: Selection, requests: frozenset[Request]) -> dict[str, tuple[Desired, Misfits]]:
        users = users_by_profile(self.pods.items.values())
        users.pop(HOST_PROFILE, None)
        privileged = frozenset(name for name, each in users.items() if any(user.privileged for _, user in each))
        current = {container for each in users.values() for _, container in each}
        selection.found = {container: found for container, found in selection.found.items() if container in current}
        # Most events concern one pod, so a profile is worked out again only if what decides it has changed.
        before, self.planned = self.planned, {}
        for name, each in users.items():
            given, known = (each, self.memory.get(name, Memory()), selection, privileged, requests), before.get(name)
            self.planned[name] = known if known and known[0] == given else (given, desire(name, *given))
        return {name: outcome for name, (_, outcome) in self.planned.items()}

    def reconcile(self) -> bool:
        """False if it broke off for a newer view, in which a new pod may be waiting for its profile."""
        requests = self.requests
        plan, kernel = self.plan(self.current_selection(), requests), loaded_profiles()
        own = {name for name, (desired, _) in plan.items() if self.is_own(name, desired, kernel)}
        loaded = {name: each for name, each in self.state.loaded.items() if name in own and name in kernel}
        conflicts = frozenset(key for _, misfits in plan.values() for key in misfits.conflicts)
        loose = frozenset(key for name in own for key in plan[name][1].loose)
        served = self.state.served & requests
        self.state = State(loaded, conflicts, loose, frozenset(plan.keys() - own), served, self.state.unaudited)
        self.passed = {name: offer for name, offer in self.passed.items() if name in self.state.others}
        self.failed = {name: failure for name, failure in self.failed.items() if name in plan}
        self.host.step(kernel)
        resume_at = time.monotonic() + 1
        wanted = {name: desired if name in own else self.offers.items.get(name) for name, (desired, _) in plan.items()}
        due = [name for name in plan if self.is_due(name, wanted[name], kernel)]
        # Pods that cannot start come first, and changes of rules before what only a listener waits for.
        for name in sorted(due, key=lambda each: (each in kernel, has_rules(loaded.get(each), plan[each][0]))):
            self.busy = True
            self.write(name, plan[name][0], wanted[name], kernel)
            if self.lifted or (self.changed.is_set() and time.monotonic() > resume_at):
                return False
        self.state = self.state._replace(served=requests, unaudited=unaudited(plan, self.state.loaded))
        self.remove_unused(set(plan), kernel)
        return True

    def is_foreign(self, name: str, kernel: set[str]) -> bool:
        """Somebody else's profile, such as the runtime's, which the agent would replace if a pod named it."""
        if name in self.memory:
            return False
        return self.folder.read(name) is not None or (name in kernel and not OWN_NAME.fullmatch(name))

    def is_own(self, name: str, desired: Desired, kernel: set[str]) -> bool:
        if not OWN_NAME.fullmatch(name) or self.is_foreign(name, kernel):
            return False
        offer = self.offers.items.get(name)
        if not offer or offer.placeholder or (offer.recognised and all(each.understood for each in desired.policies)):
            return True
        # The agent would copy the text of a policy that we refuse to write.
        return any(each.key in self.loader.refused for each in desired.policies)

    def is_due(self, name: str, wanted: Desired | Offer | None, kernel: set[str]) -> bool:
        failed, at = self.failed.get(name, (None, 0))
        if wanted is None or (failed == wanted and time.monotonic() < at + CHECK_SECONDS):
            return False
        if isinstance(wanted, Desired):
            return name not in self.state.loaded or self.state.loaded[name].desired != wanted
        if self.is_foreign(name, kernel):
            return False
        return name not in kernel or (not wanted.placeholder and wanted != self.passed.get(name))

    def write(self, name: str, desired: Desired, wanted: Desired | Offer | None, kernel: set[str]) -> None:
        if self.folder.is_managed(name) is False:  # Its owner has installed it since.
            self.memory.pop(name, None)
            return
        try:
            if isinstance(wanted, Offer):
                self.loader.load_as_it_is(name, self.offers.text(name))
                self.passed[name] = wanted
                log(f"loaded {name} as the agent wrote it")
            else:
                loaded = self.loader.load(name, desired, self.state.loaded.get(name), kernel)
                self.state = self.state._replace(loaded={**self.state.loaded, name: loaded})
            self.memory[name] = desired.memory
        except LOAD_ERRORS as error:
            log(f"cannot load {name}: {error}")
            self.failed[name] = (wanted, time.monotonic())

    def remove_unused(self, named: set[str], kernel: set[str]) -> None:
        now = time.monotonic()
        self.unused_since = {name: self.unused_since.get(name, now) for name in self.memory.keys() - named}
        due = [name for name, since in self.unused_since.items() if now - since >= self.unused_seconds]
        if not due or not self.pods.current:
            return
        # A pod that was deleted by force may still be running.
        in_use = labels_in_use()
        for name in due:
            family = [label for label in kernel if label == name or is_source_profile(label, name)]
            if not in_use.isdisjoint(family):
                self.unused_since[name] = now + CHECK_SECONDS
            elif name not in users_by_profile(self.pods.items.values()):
                self.remove(name, family)

    def remove(self, name: str, family: list[str]) -> None:
        try:
            if self.folder.is_managed(name) is not False:
                unload([label for label in family if "//" not in label])
                self.folder.delete(name)
            del self.memory[name], self.unused_since[name]
        except LOAD_ERRORS as error:
            log(f"cannot remove {name}: {error}")

    def lift(self) -> None:
        """Takes every policy out of the profiles, which their pods still need, and removes all others."""
        self.lifted = True
        self.changed.set()
        with self.lock:
            plan, kernel = self.plan(NO_POLICIES, frozenset()), loaded_profiles()
            self.host.lift(kernel)
            for name in self.memory.keys() & plan.keys():
                self.write(name, plan[name][0], plan[name][0], kernel)
            self.unused_seconds, self.unused_since = 0, {}
            self.remove_unused(set(plan), kernel)
