import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { InputError, messageOf } from "../model/errors.ts";

interface Manifest {
  version: string;
  engines: object;
  dependencies: Record<string, string>;
  peerDependencies: Record<string, string>;
}

const require = createRequire(import.meta.url);
const MANIFEST = require.resolve("pulumi-kubearmor/package.json");
const ROOT = path.dirname(MANIFEST);
const ENTRY = "policy-packs/serve.js";
const DEPENDENCIES = ["@marcbachmann/cel-js", "@pulumi/policy", "@pulumi/pulumi", "zod"];

/** All that a pack imports from this package, under dist. The linter keeps these folders from importing any other. */
const LIBRARY = ["policy-packs", "sdk/rules", "sdk/model"];

function filesOf(name: string): Map<string, string> {
  const { version, engines, ...manifest } = require(MANIFEST) as Manifest;
  const ranges = { ...manifest.dependencies, ...manifest.peerDependencies };
  const dependencies = Object.fromEntries(DEPENDENCIES.map((dependency) => [dependency, ranges[dependency]]));
  const json = (value: object): string => `${JSON.stringify(value, undefined, 2)}\n`;
  const index = [
    `// lib/ is a copy of the rules of pulumi-kubearmor ${version}. For newer ones, run \`policy init\` again and copy lib/.`,
    'import path from "node:path";',
    `import { servePack } from "./lib/${ENTRY}";`,
    "",
    `servePack(${JSON.stringify(name)}, { configFile: path.join(import.meta.dirname, "config.json") });`,
    "",
  ];
  return new Map([
    ["PulumiPolicy.yaml", readFileSync(path.join(ROOT, "policy-packs", "enforce", "PulumiPolicy.yaml"), "utf8")],
    [
      "package.json",
      json({ name, version: "1.0.0", private: true, type: "module", main: "index.js", engines, dependencies }),
    ],
    ["index.js", index.join("\n")],
    ["config.json", json({ "system-lockout": { criticalNamespaces: [], waivers: [] }, "restart-pace": {} })],
    [".gitignore", "node_modules\n"],
    ["lib/LICENSE", readFileSync(path.join(ROOT, "LICENSE"), "utf8")],
  ]);
}

/** Writes a pack that holds its own copy of the rules, and returns its name. It never overwrites a file. */
export function writePack(folder: string): string {
  // What both Pulumi and npm accept as a name.
  const words = path
    .basename(path.resolve(folder))
    .toLowerCase()
    .match(/[a-z0-9]+/g);
  const name = words?.join("-").slice(0, 100) ?? "kubearmor-policies";
  const files = filesOf(name);
  try {
    if (existsSync(folder) && readdirSync(folder).some((entry) => entry !== ".git")) {
      throw new InputError(`${folder} is not empty, so nothing was written; name a new or empty folder`);
    }
    for (const [file, contents] of files) {
      mkdirSync(path.dirname(path.join(folder, file)), { recursive: true });
      writeFileSync(path.join(folder, file), contents, { flag: "wx" });
    }
    const options = { recursive: true, filter: (file: string) => !file.endsWith(".d.ts") };
    for (const part of LIBRARY) cpSync(path.join(ROOT, "dist", part), path.join(folder, "lib", part), options);
  } catch (error) {
    throw error instanceof InputError ? error : new InputError(`${folder} cannot be written: ${messageOf(error)}`);
  }
  return name;
}
