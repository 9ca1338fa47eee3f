"""Tells when the agent may have lost a change of a policy.

The agent takes namespaced and cluster policies in two threads, each of which writes back its own copy of every pod's
policies. So one change can undo another that comes at the same time, until the pod is next updated.
"""

from __future__ import annotations

import threading
import time

from api import POLICY_PATHS, Api, Watch

# Under a burst of changes the agent is behind the API server.
WINDOW_SECONDS = 10


class Kind:
    def __init__(self, api: Api, path: str) -> None:
        self.watch: Watch[str] = Watch(api, path, {}, lambda it: it["metadata"]["resourceVersion"], threading.Event())
        self.seen: dict[str, str] | None = None
        self.changed_at = float("-inf")

    def has_changed(self, now: float) -> bool:
        """Since the last call. Neither the first list nor a repeated one is a change."""
        if not self.watch.ident:
            self.watch.start()
        before, self.seen = self.seen, self.watch.items if self.watch.listed.is_set() else None
        if before is None or before is self.seen or before == self.seen:
            return False
        self.changed_at = now
        return True


class Collisions:
    def __init__(self, api: Api) -> None:
        self.kinds = [Kind(api, path) for path in POLICY_PATHS]

    def happened(self) -> bool:
        """Whether a change since the last call was close to one of the other kind. The first call begins to watch."""
        now = time.monotonic()
        changed = [kind.has_changed(now) for kind in self.kinds]
        return any(changed) and all(now - kind.changed_at < WINDOW_SECONDS for kind in self.kinds)
