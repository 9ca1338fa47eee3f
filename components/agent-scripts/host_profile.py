"""The profile of host policies. The agent writes its rules, and the sidecar keeps them while the agent is away."""

from __future__ import annotations

import time
from os import environ as env

from api import log
from apparmor import HOST_PROFILE, ParserError, parse_text
from offers import Offer, Offers
from render import ALLOW_ALL, LOOSE

# A shell that has the profile keeps it, so it is emptied and not unloaded.
EMPTY = "\n".join(
    [
        f"profile {HOST_PROFILE} /{{usr/,}}bin/*sh flags=(attach_disconnected,mediate_deleted,complain) {{",
        *ALLOW_ALL.values(),
        *LOOSE,
        "}\n",
    ]
)
# An agent that stops offers a placeholder while it still seems to be up. One that has no host policy leaves it there.
PLACEHOLDER_SECONDS = 25


class HostProfile:
    """It gets no file on the node, so that a policy that breaks the node does not outlive a reboot."""

    def __init__(self, offers: Offers) -> None:
        self.offers = offers
        # A starting agent offers its host policies one by one, and has offered all by the time that it is up.
        self.agent_up_since: float | None = None
        self.loaded: Offer | str | None = None

    def step(self, kernel: set[str]) -> None:
        offer, up_since = self.offers.items.get(HOST_PROFILE), self.agent_up_since
        is_missing = HOST_PROFILE not in kernel
        if not offer:
            if up_since is not None and env["HOST_POLICIES"] != "true":
                self.lift(kernel)
        elif not offer.placeholder:
            if is_missing or (offer != self.loaded and (up_since is not None or not offer.recognised)):
                self.load(offer, self.offers.text(HOST_PROFILE))
        elif is_missing:
            self.load(EMPTY, EMPTY)
        elif up_since is not None and time.time() - max(up_since, offer.written / 1e9) > PLACEHOLDER_SECONDS:
            self.lift(kernel)

    def lift(self, kernel: set[str]) -> None:
        if HOST_PROFILE in kernel and self.loaded != EMPTY:
            self.load(EMPTY, EMPTY)

    def load(self, what: Offer | str, text: str) -> None:
        try:
            parse_text("--replace", text)
            self.loaded = what
        except (ParserError, OSError) as error:
            log(f"cannot load the host policies: {error}")
