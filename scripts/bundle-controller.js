/** Bundles the controller into dist/controller.mjs, the one file that its ConfigMap holds. */
import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import path from "node:path";
import { build } from "esbuild";

const ROOT = path.join(import.meta.dirname, "..");
const OUTPUT = path.join(ROOT, "dist", "controller.mjs");

/** The model's files define schemas beside their constants. Through `{ z }`, all of zod comes along, with every locale. */
const shakeZod = {
  name: "shake-zod",
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.ts$/ }, ({ path: file }) => ({
      loader: "ts",
      contents: readFileSync(file, "utf8").replace('import { z } from "zod"', 'import * as z from "zod"'),
    })),
};

const { outputFiles, metafile } = await build({
  absWorkingDir: ROOT,
  entryPoints: ["sdk/kubearmor/controller/main.ts"],
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node22",
  minify: true,
  lineLimit: 500,
  legalComments: "eof",
  // Loaded only for credential plugins, which the controller does not use.
  external: ["@kubernetes/client-node"],
  plugins: [shakeZod],
  metafile: true,
  write: false,
});

const [{ inputs }] = Object.values(metafile.outputs);
const packages = Object.keys(inputs).flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []);
const notices = [...new Set(packages)].sort().map((folder) => {
  const read = (file) => readFileSync(path.resolve(ROOT, folder, file), "utf8");
  const { name, version } = JSON.parse(read("package.json"));
  const licence = readdirSync(path.resolve(ROOT, folder)).find((file) => /^licen[cs]e/i.test(file));
  return `/*! ${name} ${version}\n\n${read(licence).trim()}\n*/\n`;
});

// Whoever reads it meanwhile gets the old file or the new one, whole.
mkdirSync(path.dirname(OUTPUT), { recursive: true });
writeFileSync(`${OUTPUT}.${process.pid}`, outputFiles[0].text + notices.join(""));
renameSync(`${OUTPUT}.${process.pid}`, OUTPUT);
