import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** A failure whose message is all that the user needs. */
export class SetupError extends Error {}

export const pathFolders = () => (process.env.PATH ?? "").split(path.delimiter).filter(Boolean);

/** The first of `names` that is on PATH, as a full path. */
export const findProgram = (...names) =>
  names.flatMap((name) => pathFolders().map((folder) => path.join(folder, name))).find((file) => existsSync(file));

/** Resolves with the program's output, which is shown only if it fails. */
export async function runQuietly(program, args, options = {}) {
  try {
    const { stdout } = await promisify(execFile)(program, args, { maxBuffer: Infinity, ...options });
    return stdout;
  } catch (error) {
    const output = `${error.stdout ?? ""}${error.stderr ?? ""}`.trim() || error.message;
    throw new SetupError(`\`${path.basename(program)} ${args.join(" ")}\` failed:\n${output.slice(-4000)}`);
  }
}

/** Says what is about to take time, and then how long it took. */
export async function announce(what, takes, work) {
  console.error(`${what} (about ${takes})…`);
  const started = Date.now();
  await work();
  console.error(`  done in ${Math.round((Date.now() - started) / 1000)} s`);
}
