"""The profiles that the agent would load. Its `apparmor_parser` is a stand-in, which only puts each in one folder."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Container
from contextlib import suppress
from os import environ as env
from pathlib import Path
from typing import NamedTuple

from render import MANAGED

# The sections of the agent's two templates, which are the same from v1.5.3 to v1.7.4.
SECTIONS = ("PRE", "POLICY", "POST", "Dispatcher profile", "DISPATCHER", "File/Dir", "Network", "Capabilities")
LAST_SECTIONS = ("FromSource per binary profiles", "Templates section")
LOOSE_HEADING = "For privileged workloads"
HEADINGS = {MANAGED, LOOSE_HEADING}
HEADINGS |= {f"{name} {end}" for name in SECTIONS + LAST_SECTIONS for end in ("START", "END")}
# The agent copies a policy's own lines to this place, comments included.
NATIVE_RULES = re.compile("## == Native Policy START == ##.*## == Native Policy END == ##", re.DOTALL)
UNUSED_SECONDS = 600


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
        self.items = {file.name: self.read(file) for file in os.scandir(self.folder)}
        return self.items != before

    def prune(self, named: Container[str]) -> None:
        """The agent deletes no file while it runs. Its own is only emptied, since it would not write a missing one."""
        for name, offer in self.items.items():
            if name not in named and time.time() - offer.written / 1e9 > UNUSED_SECONDS:
                with suppress(FileNotFoundError):
                    (self.folder / name).unlink()
                    os.truncate(self.folder.parent / name, 0)

    def read(self, file: os.DirEntry[str]) -> Offer:
        written, known = file.stat().st_mtime_ns, self.items.get(file.name)
        if known and known.written == written:
            return known
        headings = set(re.findall(r"(?m)^\s*## == (.*) == ##$", NATIVE_RULES.sub("", self.text(file.name))))
        recognised = {MANAGED, "PRE START"} <= headings <= HEADINGS
        return Offer(written, recognised, recognised and "Dispatcher profile START" not in headings)
