import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { format } from "prettier";
import { expect, test } from "vitest";
import { securityPolicyArgs } from "../../../components/policies/args.ts";
import { agentArgs } from "../../../components/settings/agent.ts";
import { controllerArgs } from "../../../components/settings/controller.ts";
import { injectionWebhookArgs } from "../../../components/settings/injection-webhook.ts";
import { webhookArgs } from "../../../components/settings/injection.ts";
import { kubeArmorArgs } from "../../../components/settings/kubearmor.ts";
import { podFields } from "../../../components/settings/pod.ts";
import { stagedRestartArgs } from "../../../sdk/model/policy.ts";
import { rolloutSettings } from "../../../sdk/model/security-policy/rollout.ts";
import { fieldsOf, type Field } from "./schema-fields.ts";

const PAGE = fileURLToPath(new URL("../../../docs/arguments.md", import.meta.url));
const FIRST_HEADING = "## KubeArmor\n";

const KUBERNETES_SHAPES = /(resources|tolerations\[\]|securityContext|selector)\./i;
const isOfPods = ({ path }: Field) =>
  /^(agent|controller|relay|monitoring)\./.test(path) && path.split(".")[1]! in podFields;

/** `elsewhere` matches the fields that the sentence above the table accounts for. */
const fieldsBut = (schema, elsewhere: RegExp) =>
  fieldsOf(schema).filter(({ path }) => !KUBERNETES_SHAPES.test(path) && !elsewhere.test(path));

function row({ path, type, required, fallback, description }: Field): string {
  const isEmpty = fallback === undefined || ["[]", "{}"].includes(JSON.stringify(fallback));
  const shown = isEmpty ? "" : `\`${JSON.stringify(fallback)}\``;
  const kind = path.endsWith("environment") ? "string" : type;
  return `| \`${path}\` | ${kind} | ${required ? "required" : shown} | ${description} |`;
}

const table = (fields: Field[]) => ["| field | type | default | meaning |", "|-|-|-|-|", ...fields.map(row)].join("\n");

test("every argument has a description", () => {
  const schemas = [kubeArmorArgs, agentArgs, controllerArgs, webhookArgs, stagedRestartArgs, injectionWebhookArgs];
  const all = [...schemas, ...securityPolicyArgs.options].flatMap(fieldsOf);
  expect(all.filter(({ description }) => !description).map(({ path }) => path)).toEqual([]);
});

test("docs/arguments.md lists the schemas' fields, types and defaults (`npm run update:api` rewrites the tables)", async () => {
  const install = fieldsBut(
    kubeArmorArgs,
    /^(restart|postureRollout)\.|^agent\.rollout\.(gates|windows|through|maxDuration|after|recordNamespace)/,
  );
  const ofPods = install.filter((field) => isOfPods(field) && field.path.startsWith("controller."));
  const asARestart =
    "`gates`, `windows`, `maxDuration`, `after` and `recordNamespace`, as [a restart](#a-restart) does";
  const sections = [
    FIRST_HEADING,
    `\`agent.rollout\` also takes \`through\`, ${asARestart}.`,
    table(install.filter((field) => !isOfPods(field))),
    "`agent`, `controller`, `relay` and `monitoring` each also take these. The agent tolerates every taint by default.",
    table(ofPods.map((field) => ({ ...field, path: field.path.replace("controller.", "") }))),

    "## A restart",
    "These are for `StagedRestart`, `planRestart` and `runRestart`, which need `until`, `triggers` or both. `KubeArmor`'s\n" +
      "`restart` takes them less `until`, `where`, `injector` and the connection. `where` has the fields of `until`.",
    table(fieldsBut(stagedRestartArgs, /^(where|stages\[\]\.concurrency)\./)),

    "## A policy's rollout",
    "These are for the `rollout` of `SecurityPolicy`, `PolicySet` and `HardeningBaseline`, and for `postureRollout`. It also takes\n" +
      `${asARestart}. \`lists\` also takes a restart's \`statefulSets\`,\n` +
      "`daemonSets`, `allowDowntime`, `allowDataLoss`, `stopFirst` and `allowOperatorOwned`.",
    table(
      fieldsBut(
        rolloutSettings,
        /^(gates|windows|maxDuration|after|recordNamespace)|^lists\.(?!allowTags|allowUnexercised)/,
      ),
    ),

    "## InjectionWebhook",
    "It also takes `excludeNamespaces`, `kubeconfig`, `context` and the fields of `injection` but `mixedNodes`, as `KubeArmor` does.",
    table(
      fieldsBut(
        injectionWebhookArgs,
        /^(carries\.|excludeNamespaces|kubeconfig|context|injection(?!\.selector|\.reinvoke))/,
      ),
    ),
  ];
  const [prose] = (await readFile(PAGE, "utf8")).split(FIRST_HEADING);
  await expect(prose + (await format(sections.join("\n\n"), { parser: "markdown" }))).toMatchFileSnapshot(PAGE);
});
