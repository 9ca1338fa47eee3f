/** Writes images in the form that `docker save` does. */
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { cp, mkdir, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { runQuietly } from "../../../scripts/toolchain/programs.js";

const PATH = "/usr/local/bin:/usr/lib/postgresql/17/bin:/usr/sbin:/usr/bin";

const sha256 = (files: string[]): string =>
  files.reduce((hash, file) => hash.update(readFileSync(file)), createHash("sha256")).digest("hex");

/** For the cache: it changes with these files, and with the way that they are packed. */
export const versionOf = (files: string[]): string => sha256([...files, import.meta.filename]).slice(0, 12);

/**
 * Images that differ only in their entry points, which are given by the images' names. `files` maps each path in them to
 * the file to copy there. `base` is a layer to lay those over.
 */
export async function archive(
  target: string,
  entryPoints: Record<string, string>,
  files: Record<string, string>,
  base?: string,
): Promise<void> {
  const work = `${target}.work`;
  await mkdir(work);
  for (const [to, from] of Object.entries(files)) await cp(from, path.join(work, "root", to), { dereference: true });
  await runQuietly("tar", ["-C", "root", "--mode=a+rX", "-cf", "layer.tar", "."], { cwd: work });
  if (base) await cp(base, path.join(work, "base.tar"));
  const layers = base ? ["base.tar", "layer.tar"] : ["layer.tar"];
  const rootfs = { type: "layers", diff_ids: layers.map((layer) => `sha256:${sha256([path.join(work, layer)])}`) };
  const manifest = [];
  for (const [name, entryPoint] of Object.entries(entryPoints)) {
    const config = { Entrypoint: [entryPoint], Env: [`PATH=${PATH}`] };
    const file: string = `config-${manifest.length}.json`;
    await writeFile(path.join(work, file), JSON.stringify({ architecture: "amd64", os: "linux", config, rootfs }));
    manifest.push({ Config: file, RepoTags: [name], Layers: layers });
  }
  await writeFile(path.join(work, "manifest.json"), JSON.stringify(manifest));
  const configs = manifest.map(({ Config }) => Config);
  await runQuietly("tar", ["-cf", target, "manifest.json", ...configs, ...layers], { cwd: work });
  await rm(work, { recursive: true });
}
