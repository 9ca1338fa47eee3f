/** Bundles the controller and the monitor into dist/controller.mjs and dist/monitor.mjs. A ConfigMap holds each. */
import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import path from "node:path";
import { build } from "esbuild";

const ROOT = path.join(import.meta.dirname, "..");
const PROGRAMS = { controller: "sdk/kubearmor/controller/main.ts", monitor: "sdk/monitor/main.ts" };

/** The model's files define schemas beside their constants. Through `{ z }`, all of zod comes along, with every locale. */
const shakeZod = {
  name: "shake-zod",
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.ts$/ }, ({ path: file }) => ({
      loader: "ts",
      contents: readFileSync(file, "utf8").replace('import { z } from "zod"', 'import * as z from "zod"'),
    })),
};

/** Prometheus's client is CommonJS, so nothing of it would be left out. These parts are a third of it. */
const shakePrometheus = {
  name: "shake-prometheus",
  setup: ({ onLoad }) =>
    onLoad({ filter: /@prometheus-io.client.index\.js$/ }, () => ({
      contents: ["Counter", "Gauge", "Histogram", "Registry"]
        .map((name) => `export { default as ${name} } from "./lib/${name.toLowerCase()}.js";`)
        .join("\n"),
    })),
};

/** To import one of Node's modules is to load all that its getters hide, such as undici behind node:http's WebSocket. */
const requireBuiltins = {
  name: "require-builtins",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^node:/ }, ({ path: name }) => ({ path: name, namespace: "builtin" }));
    onLoad({ filter: /./, namespace: "builtin" }, ({ path: name }) => ({
      contents: `module.exports = process.getBuiltinModule("${name}");`,
    }));
  },
};

function noticeOf(folder) {
  const read = (file) => readFileSync(path.resolve(ROOT, folder, file), "utf8");
  const { name, version } = JSON.parse(read("package.json"));
  const licence = readdirSync(path.resolve(ROOT, folder)).find((file) => /^licen[cs]e/i.test(file));
  return `/*! ${name} ${version}\n\n${read(licence).trim()}\n*/\n`;
}

async function bundle([name, entry]) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: [entry],
    bundle: true,
    platform: "node",
    format: "esm",
    target: "node22",
    minify: true,
    lineLimit: 500,
    legalComments: "eof",
    // CommonJS packages load Node's own modules with this.
    banner: { js: "const require = process.getBuiltinModule;" },
    // Loaded only for credential plugins, which a pod does not use.
    external: ["@kubernetes/client-node"],
    plugins: [shakeZod, shakePrometheus, requireBuiltins],
    metafile: true,
    write: false,
  });

  const [{ inputs }] = Object.values(metafile.outputs);
  const packages = Object.keys(inputs).flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []);
  const notices = [...new Set(packages)].sort().map(noticeOf);

  // Whoever reads it meanwhile gets the old file or the new one, whole.
  const output = path.join(ROOT, "dist", `${name}.mjs`);
  mkdirSync(path.dirname(output), { recursive: true });
  writeFileSync(`${output}.${process.pid}`, outputFiles[0].text + notices.join(""));
  renameSync(`${output}.${process.pid}`, output);
}

await Promise.all(Object.entries(PROGRAMS).map(bundle));
