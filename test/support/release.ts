import { spawnSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import path from "node:path";
import { ROOT, runQuietly } from "../../scripts/toolchain/programs.js";
import { temporaryDirectory } from "./processes.ts";

/** The commit of the first release. */
export const FIRST_RELEASE = "f505ff0";

/** For `skipIf`: a shallow clone or a source archive has no history. */
export const lacksHistory = spawnSync("git", ["cat-file", "-e", FIRST_RELEASE], { cwd: ROOT }).status !== 0;
if (lacksHistory) console.warn(`Skipping the tests that run ${FIRST_RELEASE}, which is not in this clone.`);

/** Builds an earlier release from the history, against today's packages, and gives its folder. */
export async function buildRelease(commit: string): Promise<string> {
  const folder = temporaryDirectory("release");
  const archive = path.join(folder, "source.tar");
  await runQuietly("git", ["archive", `--output=${archive}`, commit], { cwd: ROOT });
  await runQuietly("tar", ["-xf", archive], { cwd: folder });
  symlinkSync(path.join(ROOT, "node_modules"), path.join(folder, "node_modules"));
  const tsc = path.join(ROOT, "node_modules", "typescript", "bin", "tsc");
  await runQuietly(process.execPath, [tsc, "-p", "tsconfig.build.json", "--declaration", "false"], { cwd: folder });
  return folder;
}
