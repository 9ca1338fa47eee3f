/** The images that the project can make itself, as archives in the form that `docker save` writes. */
import { existsSync, readdirSync, statSync } from "node:fs";
import path from "node:path";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { runQuietly } from "../../../scripts/toolchain/programs.js";
import { PREFLIGHT_IMAGE } from "../../../sdk/model/policy.ts";
import { archive, versionOf } from "./archive.ts";
import { cached } from "./cache.ts";
import { serversLayer } from "./debian.ts";

export const APP_IMAGE = "localhost/app:1";
export const PAUSE_IMAGE = PREFLIGHT_IMAGE;
/** Stands in for the stock Node image, which cannot be pulled: the tool cache's `node`, and the libraries it loads. */
export const NODE_IMAGE = "localhost/node:stand-in";
/** Only on a node that is started with `debianImages`. `app` is the test application beside Debian's programs. */
export const DEBIAN_IMAGES = {
  nginx: "localhost/nginx:1",
  redis: "localhost/redis:1",
  postgres: "localhost/postgres:1",
  app: "localhost/app:debian",
};

/** Binaries in the application's image, for policies to name. Each prints "ran", or else runs its arguments. */
export const MARKED = "/usr/bin/marked";
export const OTHER = "/usr/bin/other";
export const LAUNCHER = "/usr/bin/launcher";
/** A file in it. */
export const SECRET_FILE = "/etc/secret";

const APP = path.join(import.meta.dirname, "../app");
const SOURCES = readdirSync(APP).map((name) => path.join(APP, name));
const ENTRY_POINTS = path.join(import.meta.dirname, "entry-points");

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

export const ownImages = async (): Promise<string[]> => archivesIn(await ownFolder());

function ownFolder(): Promise<string> {
  const version = versionOf([...SOURCES, import.meta.filename]);
  const recipe = { version, files: ["app.tar", "pause.tar", "node.tar"], needs: "go", takes: "half a minute" };
  return cached("node-images", recipe, build);
}

/** One archive, since they share Debian's layer. */
export async function debianImages(): Promise<string> {
  const [base, program] = [await serversLayer(), path.join(await ownFolder(), "program")];
  const scripts = readdirSync(ENTRY_POINTS).map((name) => [`/usr/local/bin/${name}`, path.join(ENTRY_POINTS, name)]);
  const files: Record<string, string> = { "/app": program, ...Object.fromEntries(scripts) };
  const entryPoints = {
    [DEBIAN_IMAGES.nginx]: "start-nginx",
    [DEBIAN_IMAGES.redis]: "start-redis",
    [DEBIAN_IMAGES.postgres]: "start-postgres",
    [DEBIAN_IMAGES.app]: "/app",
  };
  const version = `${versionOf([...Object.values(files), import.meta.filename])}-${statSync(base).size}`;
  const recipe = { version, files: ["debian.tar"], needs: "tar", takes: "ten seconds" };
  const make = (folder: string) => archive(path.join(folder, "debian.tar"), entryPoints, files, base);
  return path.join(await cached("node-debian-images", recipe, make), "debian.tar");
}

async function build(folder: string): Promise<void> {
  const program = path.join(folder, "program");
  await runQuietly("go", ["build", "-o", program, "-ldflags=-s -w", ...SOURCES], {
    env: { ...process.env, CGO_ENABLED: "0" },
  });
  const binaries = Object.fromEntries(["/app", MARKED, OTHER, LAUNCHER].map((name) => [name, program]));
  await archive(path.join(folder, "app.tar"), { [APP_IMAGE]: "/app" }, { ...binaries, [SECRET_FILE]: SOURCES[0]! });
  await archive(path.join(folder, "pause.tar"), { [PAUSE_IMAGE]: "/pause" }, { "/pause": program });
  await archive(path.join(folder, "node.tar"), { [NODE_IMAGE]: "/usr/local/bin/node" }, await nodeFiles());
}

/** A conda build finds its own libraries in ../lib, and the system's where they are. */
async function nodeFiles(): Promise<Record<string, string>> {
  const node = path.join(await ensureTool("node"), "node");
  const libraries: string[] = (await runQuietly("ldd", [node])).match(/\/\S+/g) ?? [];
  const placeOf = (file: string) => (/^\/(?:usr\/)?lib/.test(file) ? file : `/usr/local/lib/${path.basename(file)}`);
  return { "/usr/local/bin/node": node, ...Object.fromEntries(libraries.map((file) => [placeOf(file), file])) };
}
