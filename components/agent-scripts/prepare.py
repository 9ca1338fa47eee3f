"""Runs before the agent, so that an AppArmor profile stays on its pods, and those pods can still be stopped."""

import os
import sys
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

# The sidecar is the one that loads profiles, so this only offers it the agent's file. It is no shell script, because
# host policies confine every shell.
PARSER = f"""\
#!{sys.executable} -IS
import os, sys
if "-R" not in sys.argv:
    folder, name = os.path.split(sys.argv[-1])
    draft = f"{{folder}}/.draft-{{os.getpid()}}"
    with open(sys.argv[-1], "rb") as file, open(draft, "wb") as copy:
        copy.write(file.read())
    os.replace(draft, f"{{folder}}/offered/{{name}}")
"""

# AppArmor 4 gives the runtimes profiles of their own, from which the agent's profiles take no signals.
SIGNAL_RULE = """\
# Written by pulumi-kubearmor. Without it, the container runtime cannot stop a confined pod.
signal (receive) peer=runc,
signal (receive) peer=crun,
"""


def write_commands(folder: Path) -> None:
    scripts = {name: f"#!/bin/sh\n{body}\n" for name, body in COMMANDS.items()}
    if os.environ["PROFILE_WRITER"] == "sidecar":
        scripts["apparmor_parser"] = PARSER
    for name, script in scripts.items():
        (folder / name).write_text(script)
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
    Path(os.environ["OFFERS_DIR"]).mkdir(exist_ok=True)
    try:
        write_signal_rule(Path(os.environ["APPARMOR_DIR"], "abstractions"))
    except OSError as error:
        # The agent may yet choose BPF-LSM. If it does not, the labeller reports this.
        print(f"cannot write the signal rule: {error}")
