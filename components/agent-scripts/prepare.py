"""Runs before the agent, so that an AppArmor profile stays on its pods, and those pods can still be stopped."""

import os
from pathlib import Path

# The agent finds these on its PATH before the real ones. A process whose profile is unloaded never gets it back.
COMMANDS = {
    # It runs this pair after every update of a profile, which is already in force by then.
    "aa-disable": "exit 0",
    "aa-enforce": "exit 0",
    # It runs this to drop its host profile, and so would drop the runtime's default profile from every other pod.
    # When the command fails, it empties the host profile instead.
    "aa-remove-unknown": "exit 1",
}

# AppArmor 4 gives the runtimes profiles of their own, from which the agent's profiles take no signals.
SIGNAL_RULE = """\
# Written by pulumi-kubearmor. Without it, the container runtime cannot stop a confined pod.
signal (receive) peer=runc,
signal (receive) peer=crun,
"""


def write_commands(folder: Path) -> None:
    for name, body in COMMANDS.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)


def write_signal_rule(abstractions: Path) -> None:
    """On the node itself, which loads the profiles again when it boots, even once the agent is uninstalled."""
    rule = abstractions / "base.d" / "pulumi-kubearmor"
    if not (abstractions / "base").exists() or (rule.exists() and rule.read_text() == SIGNAL_RULE):
        return
    rule.parent.mkdir(exist_ok=True)
    # Every profile of the node includes this folder, so it must never hold half a file.
    draft = abstractions / ".pulumi-kubearmor"
    draft.write_text(SIGNAL_RULE)
    draft.replace(rule)


if __name__ == "__main__":
    write_commands(Path(os.environ["COMMANDS_DIR"]))
    try:
        write_signal_rule(Path(os.environ["APPARMOR_DIR"], "abstractions"))
    except OSError as error:
        # The agent may yet choose BPF-LSM. If it does not, the labeller reports this.
        print(f"cannot write the signal rule: {error}")
