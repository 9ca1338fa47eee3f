// The ways to get a tool. Each gives a step: `needs` lists the programs, any one of which can carry it out.
import { cp, mkdir, readdir, rm, symlink } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { ROOT, runQuietly } from "./programs.js";

const PINNED = path.join(ROOT, "scripts", "tools");

export const conda = (...packages) => ({
  needs: ["micromamba", "mamba", "conda"],
  run: (prefix, program) =>
    runQuietly(program, ["create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", ...packages]),
});

/** Unpacks those of these packages that the system's apt knows. It needs no root, and installs no dependency or service. */
export const debian = (...packages) => ({
  needs: ["apt-get"],
  async run(prefix, program) {
    const cwd = path.join(prefix, "apt");
    await mkdir(path.join(cwd, "lists", "partial"), { recursive: true });
    const options = ["-qq", "-o", `Dir::State::Lists=${cwd}/lists`, "-o", `Dir::Cache=${cwd}`];
    await runQuietly(program, [...options, "update"]);
    await runQuietly(program, [...options, "download", ...packages.map((name) => `?exact-name(${name})`)], { cwd });
    const archives = (await readdir(cwd)).filter((file) => file.endsWith(".deb"));
    if (archives.length === 0) throw new Error(`apt knows no package ${packages.join(" or ")}.`);
    for (const archive of archives) await runQuietly("dpkg-deb", ["--extract", archive, prefix], { cwd });
    await symlink(path.join("usr", "bin"), path.join(prefix, "bin"));
    await rm(cwd, { recursive: true });
  },
});

/** By default the compiler spends a quarter of its time on collecting garbage. */
const GO_ENV = { CGO_ENABLED: "0", GOGC: "400", GOMEMLIMIT: String(Math.floor(os.totalmem() / 4)) };

/** Builds `main` at the version that scripts/tools/`module`/go.mod pins. */
export const go = ({ module, main, binary, ldflags, flags = [] }) => ({
  needs: ["go"],
  run: (prefix, program) =>
    runQuietly(
      program,
      ["build", "-o", path.join(prefix, "bin", binary), ...flags, `-ldflags=-w ${ldflags ?? ""}`, main],
      {
        cwd: path.join(PINNED, module),
        env: { ...process.env, ...GO_ENV },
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
