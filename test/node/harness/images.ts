/** The images that the project can make itself, as archives in the form that `docker save` writes. */
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { cp, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { runQuietly } from "../../../scripts/toolchain/programs.js";
import { PREFLIGHT_IMAGE } from "../../../sdk/model/policy.ts";
import { cached } from "./cache.ts";

export const APP_IMAGE = "localhost/app:1";
export const PAUSE_IMAGE = PREFLIGHT_IMAGE;
/** Stands in for the stock Node image, which cannot be pulled: the tool cache's `node`, and the libraries it loads. */
export const NODE_IMAGE = "localhost/node:stand-in";

/** Binaries in the application's image, for policies to name. Each prints "ran", or else runs its arguments. */
export const MARKED = "/usr/bin/marked";
export const OTHER = "/usr/bin/other";
export const LAUNCHER = "/usr/bin/launcher";
/** A file in it. */
export const SECRET_FILE = "/etc/secret";

const SOURCE = path.join(import.meta.dirname, "../app/main.go");

const archivesIn = (folder: string): string[] =>
  readdirSync(folder).flatMap((name) => (name.endsWith(".tar") ? path.join(folder, name) : []));

/** KubeArmor's own, from the folder that KUBEARMOR_IMAGES names. */
export function kubeArmorImages(): string[] {
  const folder = process.env.KUBEARMOR_IMAGES;
  if (!folder) return [];
  const archives = existsSync(folder) ? archivesIn(folder) : [];
  if (archives.length === 0) throw new Error(`KUBEARMOR_IMAGES: ${folder} is no folder with a .tar archive in it.`);
  return archives;
}

export async function ownImages(): Promise<string[]> {
  const version = sha256(Buffer.concat([readFileSync(SOURCE), readFileSync(import.meta.filename)])).slice(0, 12);
  const recipe = { version, files: ["app.tar", "pause.tar", "node.tar"], needs: "go", takes: "half a minute" };
  return archivesIn(await cached("node-images", recipe, build));
}

async function build(folder: string): Promise<void> {
  const program = path.join(folder, "program");
  await runQuietly("go", ["build", "-o", program, "-ldflags=-s -w", SOURCE], {
    env: { ...process.env, CGO_ENABLED: "0" },
  });
  const binaries = Object.fromEntries(["/app", MARKED, OTHER, LAUNCHER].map((name) => [name, program]));
  await archive(path.join(folder, "app.tar"), APP_IMAGE, "/app", { ...binaries, [SECRET_FILE]: SOURCE });
  await archive(path.join(folder, "pause.tar"), PAUSE_IMAGE, "/pause", { "/pause": program });
  await archive(path.join(folder, "node.tar"), NODE_IMAGE, "/usr/local/bin/node", await nodeFiles());
}

/** A conda build finds its own libraries in ../lib, and the system's where they are. */
async function nodeFiles(): Promise<Record<string, string>> {
  const node = path.join(await ensureTool("node"), "node");
  const libraries: string[] = (await runQuietly("ldd", [node])).match(/\/\S+/g) ?? [];
  const placeOf = (file: string) => (/^\/(?:usr\/)?lib/.test(file) ? file : `/usr/local/lib/${path.basename(file)}`);
  return { "/usr/local/bin/node": node, ...Object.fromEntries(libraries.map((file) => [placeOf(file), file])) };
}

/** An image of one layer. `files` maps each path in it to the file to copy there. */
async function archive(target: string, name: string, entrypoint: string, files: Record<string, string>): Promise<void> {
  const work = `${target}.work`;
  await mkdir(work);
  for (const [to, from] of Object.entries(files)) await cp(from, path.join(work, "root", to), { dereference: true });
  await runQuietly("tar", ["-C", "root", "--mode=a+rX", "-cf", "layer.tar", "."], { cwd: work });
  const config = {
    architecture: "amd64",
    os: "linux",
    config: { Entrypoint: [entrypoint], Env: ["PATH=/usr/local/bin:/usr/bin"] },
    rootfs: { type: "layers", diff_ids: [`sha256:${sha256(await readFile(path.join(work, "layer.tar")))}`] },
  };
  const manifest = [{ Config: "config.json", RepoTags: [name], Layers: ["layer.tar"] }];
  await writeFile(path.join(work, "config.json"), JSON.stringify(config));
  await writeFile(path.join(work, "manifest.json"), JSON.stringify(manifest));
  await runQuietly("tar", ["-cf", target, "manifest.json", "config.json", "layer.tar"], { cwd: work });
  await rm(work, { recursive: true });
}

const sha256 = (bytes: Buffer): string => createHash("sha256").update(bytes).digest("hex");
