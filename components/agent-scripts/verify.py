"""The main process of verify's throwaway pod.

It judges itself, since a process started by `kubectl exec` gets the profile afresh even where the container has lost
it. It turns Ready once the marked program has been denied for a while without a break, and otherwise exits with the
reason. It always ends by itself, so it goes even from a node whose runtime cannot signal it.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

env = os.environ

# An agent that unloads a profile does so just after the rules arrive, with a Python program far larger than this one.
HOLD_PER_STARTUP = 50


def answer(message: str, code: int = 1) -> NoReturn:
    Path(env["ANSWER_FILE"]).write_text(message)
    sys.exit(code)


def check_profile() -> None:
    if env["ENFORCER"] != "apparmor":
        return
    label = Path(env["LABEL_FILE"]).read_text().strip()
    if "kubearmor-" not in label:
        answer(f"lost-profile {label}")


def is_denied() -> bool:
    try:
        subprocess.run([env["MARKED"], "-c", ":"], check=False)
    except PermissionError:
        return True
    return False


def await_lasting_denial() -> None:
    scaled = HOLD_PER_STARTUP * time.process_time()
    hold = min(max(float(env["LEAST_HOLD_SECONDS"]), scaled), float(env["MOST_HOLD_SECONDS"]))
    allowed_at = started = time.monotonic()
    while time.monotonic() < allowed_at + hold:
        denied = is_denied()
        check_profile()
        if not denied:
            allowed_at = time.monotonic()
            if allowed_at > started + float(env["RULES_SECONDS"]):
                answer("not-denied")
        time.sleep(min(1, hold / 5))


def be_ready() -> None:
    address = env["READY_ADDRESS"]
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    server = socket.create_server((address, int(env["READY_PORT"])), family=family)
    server.settimeout(0.5)
    deadline = time.monotonic() + float(env["LINGER_SECONDS"])
    while time.monotonic() < deadline:
        check_profile()
        with suppress(socket.timeout):
            server.accept()[0].close()


signal.signal(signal.SIGTERM, lambda *_: answer("stopped", 0))
await_lasting_denial()
be_ready()
answer("abandoned")
