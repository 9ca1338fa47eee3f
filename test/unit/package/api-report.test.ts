// Everything that users' programs, scripts and state depend on, in one file, so that a break shows in review.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import path from "node:path";
import * as pulumi from "@pulumi/pulumi";
import ts from "typescript";
import { expect, test } from "vitest";
import { z } from "zod";
import * as own from "../../../components/index.ts";
import { pluginToken } from "../../../components/lifecycle/host/dynamic.ts";
import { COMPONENTS } from "../../../components/plugin/components.ts";
import { packageSchema } from "../../../components/plugin/schema.ts";
import { policies } from "../../../policy-packs/index.ts";
import * as names from "../../../sdk/model/names.ts";
import { ISOLATED } from "../../support/command.ts";
import { fieldsOf } from "./schema-fields.ts";
import { POLICY_FILE } from "../pulumi/mocked.ts";

const ROOT = path.join(import.meta.dirname, "../../..");
const manifest = JSON.parse(readFileSync(path.join(ROOT, "package.json"), "utf8"));

const section = (title: string, lines: string[]) => `## ${title}\n\n${lines.map((line) => `    ${line}\n`).join("")}`;

/** Entry points name each export, so their syntax is enough. */
function exportsOf(built: string): string[] {
  const file = path.join(ROOT, built.replace("dist/", "").replace(/js$/, "ts"));
  const program = ts.createProgram([file], { noResolve: true, noLib: true, types: [] });
  const checker = program.getTypeChecker();
  const module = checker.getSymbolAtLocation(program.getSourceFile(file)!)!;
  expect(module.exports!.has(ts.InternalSymbolName.ExportStar), `${built} has an export *`).toBe(false);
  return checker
    .getExportsOfModule(module)
    .map(({ name }) => name)
    .sort();
}

const fieldLines = (schema) => [
  ...new Set(
    fieldsOf(schema).map(
      ({ path, type, required, fallback }) =>
        `${path}${required ? "" : "?"}: ${type}${fallback === undefined ? "" : ` = ${JSON.stringify(fallback)}`}`,
    ),
  ),
];

function commandLines(words: string[] = []): string[] {
  const help = execFileSync(process.execPath, ["sdk/cli/main.ts", ...words, "--help"], {
    cwd: ROOT,
    env: ISOLATED,
    encoding: "utf8",
  });
  const entries = (heading) =>
    [
      ...(new RegExp(`^${heading}:\n(.*?)(\n\n|$(?!\n))`, "ms").exec(help)?.[1] ?? "").matchAll(
        /^ {2}(\S+(?: \S+)*)/gm,
      ),
    ].map((it) => it[1]!);
  const commands = entries("Commands")
    .map((entry) => entry.split(" ")[0]!)
    .filter((name) => name !== "help");
  return [
    /^Usage: (.*)/.exec(help)![1]!,
    ...entries("Options")
      .filter((flag) => !flag.includes("--help"))
      .map((flag) => `  ${flag}`),
    ...commands.flatMap((name) => commandLines([...words, name])),
  ];
}

/** The type path and name of each resource: its URN, less stack and project. Changing one replaces the resource. */
async function resourceLines(): Promise<string[]> {
  // Components look at their cluster's nodes, unless their provider only renders.
  const mocks = { newResource: ({ name, inputs }) => ({ id: name, state: inputs }), call: () => ({}) };
  await pulumi.runtime.setMocks(mocks, "project", "stack", true);
  pulumi.runtime.setAllConfig({ "kubernetes:renderYamlToDirectory": "unused" });
  const resources: pulumi.Resource[] = [];
  const transformations = [({ resource }) => void resources.push(resource)];
  const opts = { transformations };

  new own.KubeArmor("NAME", { restart: {}, relay: { enabled: true } }, opts);
  new own.KubeArmor("NAME", { certificate: { certManager: true }, logTls: true }, opts);
  new own.StagedRestart("NAME", { triggers: [1] }, opts);
  new own.SecurityPolicy(
    "NAME",
    {
      spec: {
        selector: { matchLabels: { app: "web" } },
        process: { matchPaths: [{ path: "/bin/sh" }] },
        action: "Block",
      },
    },
    opts,
  );

  const rollout = { metadata: { name: "p", namespace: "shop" }, spec: { action: "Block" as const }, rollout: {} };
  new own.SecurityPolicy("NAME", rollout, opts);
  new own.HardeningBaseline("NAME", { rollout: {} }, opts);
  new own.PolicySet("NAME", { files: [POLICY_FILE], namespaces: ["shop"] }, opts);
  new own.Agent("NAME", { namespacePostures: { shop: { file: "block" } } }, opts);

  const urns = await Promise.all(resources.map((resource: any) => resource.urn.promise()));
  return [...new Set(urns.map((urn) => urn.split("::").slice(2).join("  ")))].sort();
}

test(
  "test/fixtures/api-report.md is the public API (`npm run update:api` rewrites it)",
  { timeout: 300_000 },
  async () => {
    const entryPoints = Object.entries<string>(manifest.exports).filter(([, file]) => file.endsWith(".js"));
    const schema: any = packageSchema(manifest.version);
    const resources = await resourceLines();
    const kinds = new Set(resources.flatMap((line) => /dynamic\/kubearmor:(\w+) /.exec(line)?.[1] ?? []));

    const report = [
      "# The public API\n\nWritten by `npm run update:api`. A line that goes or changes is a breaking change.\n",
      ...entryPoints.map(([entry, file]) =>
        section(`Exports of ${path.posix.join(manifest.name, entry)}`, exportsOf(file)),
      ),
      section("Interfaces under inputs", exportsOf("components/types/inputs.js")),
      ...Object.entries(COMPONENTS).flatMap(([name, { args, outputs }]) => [
        section(`Arguments of ${name}`, fieldLines(args)),
        section(`Outputs of ${name}`, fieldLines(z.object(outputs))),
      ]),
      section("Resources", resources),
      section(
        "Tokens of the plugin",
        [
          ...Object.keys(schema.resources),
          ...[...kinds].map((kind: any) => pluginToken(kind)),
          ...Object.keys(schema.types),
        ].sort(),
      ),
      section("Programs", Object.keys(manifest.bin)),
      section("Commands", commandLines()),
      section("Policies", policies.map(({ name, enforcementLevel }) => `${name}: ${enforcementLevel}`).sort()),
      section(
        "Names in the cluster",
        Object.entries(names)
          .map(([name, value]) => `${name} = ${JSON.stringify(value)}`)
          .sort(),
      ),
    ];
    await expect(report.join("\n")).toMatchFileSnapshot("../../fixtures/api-report.md");
  },
);
