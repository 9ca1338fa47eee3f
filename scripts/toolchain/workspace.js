import { existsSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import path from "node:path";
import { announce, ROOT, runQuietly } from "./programs.js";

const SOURCES = ["sdk", "components", "policy-packs"];
const BUILD_STAMP = path.join(ROOT, "dist", ".built.tsbuildinfo");

const packagesOf = (lockfile) => (existsSync(lockfile) ? JSON.parse(readFileSync(lockfile, "utf8")).packages : {});

/** Brings node_modules in line with the lockfile. */
export async function ensurePackages() {
  const installed = packagesOf(path.join(ROOT, "node_modules", ".package-lock.json"));
  const locked = Object.entries(packagesOf(path.join(ROOT, "package-lock.json")));
  if (locked.every(([where, { version, optional }]) => !where || optional || installed[where]?.version === version)) {
    return;
  }
  // The install script of @pulumi/kubernetes would download a plugin into the user's own Pulumi home.
  // Under `npm pack --dry-run`, that flag would be inherited.
  await announce("Installing the npm packages", "half a minute", () =>
    runQuietly("npm", ["ci", "--ignore-scripts", "--include=dev", "--no-dry-run"], { cwd: ROOT }),
  );
}

/** Builds dist/, from which Pulumi programs import the package, unless it is newer than every source. */
export async function ensureBuilt() {
  const builtAt = statSync(BUILD_STAMP, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const files = SOURCES.map((folder) => path.join(ROOT, folder))
    .filter((folder) => existsSync(folder))
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((file) => path.join(folder, file)));
  if (files.every((file) => statSync(file).mtimeMs < builtAt)) return;
  const started = new Date();
  await announce("Building dist/", "five seconds", () => runQuietly("npm", ["run", "build"], { cwd: ROOT }));
  writeFileSync(BUILD_STAMP, "");
  utimesSync(BUILD_STAMP, started, started);
}
