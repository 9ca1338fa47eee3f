// The ways to get a tool. Each gives a step: `needs` lists the programs, any one of which can carry it out.
import { cp } from "node:fs/promises";
import path from "node:path";
import { ROOT, runQuietly } from "./programs.js";

const PINNED = path.join(ROOT, "scripts", "tools");

export const conda = (...packages) => ({
  needs: ["micromamba", "mamba", "conda"],
  run: (prefix, program) =>
    runQuietly(program, ["create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", ...packages]),
});

/** Builds `main` at the version that scripts/tools/`module`/go.mod pins. */
export const go = ({ module, main, binary, ldflags, flags = [] }) => ({
  needs: ["go"],
  run: (prefix, program) =>
    runQuietly(
      program,
      ["build", "-o", path.join(prefix, "bin", binary), ...flags, `-ldflags=-w ${ldflags ?? ""}`, main],
      {
        cwd: path.join(PINNED, module),
        env: { ...process.env, CGO_ENABLED: "0" },
      },
    ),
});

/** Copies the files of scripts/tools/`folder` beside the binaries. */
export const copy = (folder) => ({
  run: (prefix) => cp(path.join(PINNED, folder), path.join(prefix, "bin"), { recursive: true }),
});

/** Installs into the Python that an earlier step put in the prefix. */
export const pip = (...packages) => ({
  run: (prefix) => runQuietly(path.join(prefix, "bin", "python"), ["-m", "pip", "install", "-q", ...packages]),
});
