"""The node's AppArmor: its parser, its list of loaded profiles, and the files that it loads when it boots."""

from __future__ import annotations

import os
import resource
import subprocess
from contextlib import suppress
from os import environ as env
from pathlib import Path

from render import LOOSE_ABI, MANAGED

HOST_PROFILE = "kubearmor.host"

# A few globs can make the parser's automaton explode. It must then fail alone, below the container's limit.
PARSER_BYTES = 768 << 20
PARSER_SECONDS = 120
# For one policy alone. Every other profile of the node waits meanwhile.
CHECK_SECONDS = 15


class ParserError(Exception):
    pass


def run_parser(action: str, file: Path, seconds: int = PARSER_SECONDS) -> str:
    """`seconds` is processor time, so that a busy node refuses nothing that an idle one takes."""
    command = ["apparmor_parser", action, "--skip-cache", "--quiet", str(file)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as parser:
        with suppress(ProcessLookupError):
            resource.prlimit(parser.pid, resource.RLIMIT_DATA, (PARSER_BYTES, PARSER_BYTES))
            resource.prlimit(parser.pid, resource.RLIMIT_CPU, (seconds, seconds))
        output: str = parser.communicate()[0]
    if parser.returncode < 0:
        raise ParserError("its globs take the parser too much time or memory")
    if parser.returncode != 0:
        raise ParserError(output.strip().rpartition("\n")[2] or f"apparmor_parser ended with {parser.returncode}")
    return output


def parse_text(action: str, text: str, seconds: int = PARSER_SECONDS) -> str:
    """Leaves no file on the node."""
    file = Path(env["SCRATCH_FILE"])
    file.write_text(text)
    return run_parser(action, file, seconds)


def refusal_of(text: str, seconds: int = PARSER_SECONDS) -> str | None:
    try:
        parse_text("--skip-kernel-load", text, seconds)
    except ParserError as error:
        return str(error).rpartition(" at line ")[2].lstrip("0123456789: ")
    return None


def declared_in(text: str) -> set[str]:
    """The top-level profiles that loading it would replace."""
    return {line.partition("//")[0] for line in parse_text("--names", text).splitlines()}


def loaded_profiles() -> set[str]:
    lines = Path(env["APPARMORFS_DIR"], "profiles").read_text(errors="replace").splitlines()
    return {line.rpartition(" ")[0] for line in lines}


def unload(names: list[str]) -> None:
    if names:
        parse_text("--remove", "".join(f'profile "{name}" {{}}\n' for name in names))


class Folder:
    """The node's /etc/apparmor.d. Each of our files there is whole, and is what the kernel has."""

    def __init__(self) -> None:
        self.path = Path(env["APPARMOR_DIR"])
        # A boot passes over a file whose name starts with a dot.
        self.draft = self.path / ".pulumi-kubearmor"
        # A sidecar that was killed in a load has left its draft, and the kernel may be ahead of some file.
        self.trusted = not self.draft.exists()
        # AppArmor 2 has none.
        self.has_abi = (self.path / LOOSE_ABI).exists()

    def read(self, name: str) -> str | None:
        try:
            return (self.path / name).read_text(errors="replace")
        except FileNotFoundError:
            return None
        except OSError:
            return ""

    def managed(self) -> set[str]:
        names = (file.name for file in self.path.iterdir() if file != self.draft and file.name != HOST_PROFILE)
        return {name for name in names if self.is_managed(name)}

    def is_managed(self, name: str) -> bool | None:
        """None if there is no such file."""
        text = self.read(name)
        return None if text is None else MANAGED in text

    def load(self, name: str, text: str, seconds: int = PARSER_SECONDS) -> None:
        with self.draft.open("w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        try:
            run_parser("--replace", self.draft, seconds)
        except ParserError:
            self.draft.unlink()
            raise
        self.draft.replace(self.path / name)

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)
