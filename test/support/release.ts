import { spawnSync } from "node:child_process";
import { existsSync, globSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import { transform } from "esbuild";
import { ROOT, runQuietly } from "../../scripts/toolchain/programs.js";
import { temporaryDirectory } from "./processes.ts";

/** The commit of each release. */
export const RELEASES = { "0.1.0": "f505ff0", "0.2.0": "7769405" };
export const LAST_RELEASE = RELEASES["0.2.0"];

/** For `skipIf`: a shallow clone or a source archive has no history. */
export const lacksHistory = spawnSync("git", ["cat-file", "-e", RELEASES["0.1.0"]], { cwd: ROOT }).status !== 0;
if (lacksHistory) console.warn("Skipping the tests that run earlier releases, which are not in this clone.");

const RELATIVE_IMPORT = /(\b(?:from |import[ (]\s*)"\.[^"]*)\.ts"/g;

/** Builds an earlier release from the history, against today's packages, and gives its folder. */
export async function buildRelease(commit: string): Promise<string> {
  const folder = temporaryDirectory("release");
  const archive = path.join(folder, "source.tar");
  await runQuietly("git", ["archive", `--output=${archive}`, commit], { cwd: ROOT });
  await runQuietly("tar", ["-xf", archive], { cwd: folder });
  symlinkSync(path.join(ROOT, "node_modules"), path.join(folder, "node_modules"));
  await compile(folder);
  const bundler = path.join(folder, "scripts", "bundle-controller.js");
  if (existsSync(bundler)) await runQuietly(process.execPath, [bundler], { cwd: folder });
  return folder;
}

/** Writes the JavaScript that the release's `tsc` would, in a tenth of the time. */
async function compile(cwd: string): Promise<void> {
  for (const file of globSync("{sdk,components,policy-packs}/**/*.ts", { cwd })) {
    const source = readFileSync(path.join(cwd, file), "utf8");
    const { code } = await transform(source, {
      loader: "ts",
      tsconfigRaw: { compilerOptions: { verbatimModuleSyntax: true } },
    });
    const output = path.join(cwd, "dist", file.replace(/ts$/, "js"));
    mkdirSync(path.dirname(output), { recursive: true });
    writeFileSync(output, code.replaceAll(RELATIVE_IMPORT, '$1.js"'));
  }
}
