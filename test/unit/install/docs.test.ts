import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { format } from "prettier";
import { expect, test } from "vitest";
import { agentArgs } from "../../../components/settings/agent.ts";
import { controllerArgs } from "../../../components/settings/controller.ts";
import { ENVIRONMENTS } from "../../../components/settings/environments.ts";
import { webhookArgs } from "../../../components/settings/injection.ts";
import { INFRASTRUCTURE_NAMESPACES } from "../../../sdk/model/infrastructure.ts";
import { kubeArmorArgs } from "../../../components/settings/kubearmor.ts";
import { podFields } from "../../../components/settings/pod.ts";
import { securityPolicyArgs } from "../../../components/policies/args.ts";
import { fieldsOf } from "../package/schema-fields.ts";

const fileOf = (name: string) => fileURLToPath(new URL(`../../../docs/${name}.md`, import.meta.url));
const PAGE = fileOf("install-arguments");
const HEADING = "## Every field\n";
const page = readFileSync(PAGE, "utf8");

// These have Kubernetes' own shapes, or a page of their own.
const OPAQUE = /^(restart|postureRollout)\.|(resources|tolerations\[\]|securityContext|namespaceSelector)\./;
const fields = fieldsOf(kubeArmorArgs).filter(({ path }) => !OPAQUE.test(path));
const isOfPods = ({ path }) => /^(agent|controller|relay|monitoring)\./.test(path) && path.split(".")[1] in podFields;

function table(rows): string {
  const lines = rows.map(({ path, type, required, fallback, description }) => {
    const isEmpty = fallback === undefined || ["[]", "{}"].includes(JSON.stringify(fallback));
    const kind = path.endsWith("environment") ? "string" : type;
    return `| \`${path}\` | ${kind} | ${required ? "required" : isEmpty ? "" : `\`${JSON.stringify(fallback)}\``} | ${description} |`;
  });
  return ["| field | type | default | meaning |", "|-|-|-|-|", ...lines].join("\n");
}

test("every argument has a description", () => {
  const all = [kubeArmorArgs, agentArgs, controllerArgs, webhookArgs, ...securityPolicyArgs.options].flatMap(fieldsOf);
  expect(all.filter(({ description }) => !description).map(({ path }) => path)).toEqual([]);
});

test("docs/install-arguments.md lists the schema's fields, types and defaults (`vitest -u` rewrites the tables)", async () => {
  const ofPods = fields.filter((field) => isOfPods(field) && field.path.startsWith("controller."));
  const tables = [
    HEADING,
    "The fields of `restart` are in [arguments.md](arguments.md).\n",
    table(fields.filter((field) => !isOfPods(field))),
    "\n`agent`, `controller`, `relay` and `monitoring` each also take these, in Kubernetes' shapes. The agent tolerates every taint by default.\n",
    table(ofPods.map((field) => ({ ...field, path: field.path.replace("controller.", "") }))),
  ];
  await expect(page.split(HEADING)[0] + (await format(tables.join("\n"), { parser: "markdown" }))).toMatchFileSnapshot(
    PAGE,
  );
});

test("the manual lists the namespaces that are left alone, and each environment's socket", () => {
  const [webhook, nodes] = ["webhook", "nodes"].map((name) => readFileSync(fileOf(name), "utf8"));
  expect(webhook!.replaceAll("\n", " ")).toContain(
    `  ${INFRASTRUCTURE_NAMESPACES.map((name) => `\`${name}\``).join(", ")}  `,
  );
  for (const [name, { socket }] of Object.entries(ENVIRONMENTS)) {
    expect(nodes!.split("\n").find((line) => line.startsWith("| `") && line.includes(`\`${name}\``))).toContain(
      `\`${socket}\``,
    );
  }
});
