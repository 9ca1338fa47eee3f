import { chmodSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import path from "node:path";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { startProcess, temporaryDirectory } from "../../support/processes.ts";
import { succeeding } from "../pulumi/support.ts";

export const manifest = JSON.parse(readFileSync(path.join(ROOT, "package.json"), "utf8"));

export const run = (cwd: string, [command, ...args]: string[], env = process.env) =>
  startProcess(command!, args, { cwd, env }).exited;

/** Packs dist/ as it stands. A full `npm pack` would rebuild it under the other tests. */
export async function pack(): Promise<string> {
  const folder = temporaryDirectory("pack");
  await succeeding(run(ROOT, ["npm", "pack", "--ignore-scripts", "--pack-destination", folder]));
  return path.join(folder, `${manifest.name}-${manifest.version}.tgz`);
}

/** Installs with no registry: the tarball's files, beside links to what it declares that it needs and nothing else. */
export async function installOffline(tarball: string, project: string, also: string[] = []): Promise<void> {
  const modules = path.join(project, "node_modules");
  const own = path.join(modules, manifest.name);
  mkdirSync(own, { recursive: true });
  await succeeding(run(own, ["tar", "-xzf", tarball, "--strip-components=1"]));

  const link = (target: string, name: string) => {
    mkdirSync(path.dirname(path.join(modules, name)), { recursive: true });
    symlinkSync(target, path.join(modules, name));
  };
  for (const name of [...Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }), ...also]) {
    link(path.join(ROOT, "node_modules", name), name);
  }
  for (const [name, file] of Object.entries<string>(manifest.bin)) {
    chmodSync(path.join(own, file), 0o755);
    link(path.join(own, file), `.bin/${name}`);
  }
}
