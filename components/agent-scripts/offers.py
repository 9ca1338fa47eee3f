"""The profiles that the agent would load. Its `apparmor_parser` is a stand-in, which only puts each in one folder."""

from __future__ import annotations

import re
import time
from os import environ as env
from pathlib import Path
from typing import NamedTuple

from render import MANAGED

# The sections of the agent's two templates, which are the same from v1.5.3 to v1.7.4.
SECTIONS = ("PRE", "POLICY", "POST", "Dispatcher profile", "DISPATCHER", "File/Dir", "Network", "Capabilities")
SECTIONS_OF_POLICIES = ("Native Policy", "NATIVE POLICY", "FromSource per binary profiles", "Templates section")
LOOSE_HEADING = "For privileged workloads"
HEADINGS = {MANAGED, LOOSE_HEADING}
HEADINGS |= {f"{name} {end}" for name in SECTIONS + SECTIONS_OF_POLICIES for end in ("START", "END")}


class Offer(NamedTuple):
    written: int
    recognised: bool
    # The agent offers a profile with no rules when it first meets a pod, and again as it stops.
    placeholder: bool


class Offers:
    def __init__(self) -> None:
        self.folder = Path(env["OFFERS_DIR"])
        self.changed_at = 0
        # It is replaced, never changed.
        self.items: dict[str, Offer] = {}

    def text(self, name: str) -> str:
        return (self.folder / name).read_text(errors="replace")

    def refresh(self) -> bool:
        """Whether the agent has offered anything since."""
        changed_at = self.folder.stat().st_mtime_ns
        # Two changes in quick succession may leave the same time.
        if changed_at == self.changed_at and time.time() - changed_at / 1e9 > 2:
            return False
        before, self.changed_at = self.items, changed_at
        self.items = {file.name: self.read(file) for file in self.folder.iterdir()}
        return self.items != before

    def read(self, file: Path) -> Offer:
        written, known = file.stat().st_mtime_ns, self.items.get(file.name)
        if known and known.written == written:
            return known
        headings = set(re.findall(r"## == (.*?) == ##", self.text(file.name)))
        recognised = {MANAGED, "PRE START"} <= headings <= HEADINGS
        return Offer(written, recognised, recognised and "Dispatcher profile START" not in headings)
