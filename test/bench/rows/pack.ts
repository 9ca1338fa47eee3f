import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack, ENFORCE_PACK } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { timed, timeInTurns } from "../measure.ts";
import { count, inPairs, type Result, type Row } from "../result.ts";
import { harmlessWebhook } from "./startup.ts";

// The provider renders to a folder. With no API server to wait for, the pack's share of the time is at its largest.
const programOf = (resources: number) => `
  import * as k8s from "@pulumi/kubernetes";
  const provider = new k8s.Provider("render", { kubeconfig: "", renderYamlToDirectory: ${JSON.stringify(temporaryDirectory("render"))} });
  const { spec } = ${JSON.stringify(deployment("app"))};
  const { webhooks } = ${JSON.stringify(harmlessWebhook)};
  for (let index = 0; index < ${resources}; index++) {
    const metadata = { name: "app-" + index, namespace: "shop" };
    const add = (Kind, args) => new Kind(metadata.name, { metadata, ...args }, { provider });
    if (index % 200 === 0) add(k8s.admissionregistration.v1.MutatingWebhookConfiguration, { webhooks });
    else if (index % 3 === 0) add(k8s.apps.v1.Deployment, { spec });
    else if (index % 3 === 1) add(k8s.core.v1.Service, { spec: { selector: { app: "app" }, ports: [{ port: 80 }] } });
    else add(k8s.core.v1.ConfigMap, { data: { setting: "value" } });
  }`;

/** Pulumi refuses a pack with no policy, so this has one that looks at nothing. */
function emptyPack(project: string): string {
  const folder = path.join(project, "empty-pack");
  mkdirSync(folder);
  for (const file of ["PulumiPolicy.yaml", "package.json"])
    copyFileSync(path.join(ENFORCE_PACK, file), path.join(folder, file));
  writeFileSync(
    path.join(folder, "index.js"),
    `import { PolicyPack } from "@pulumi/policy";
     new PolicyPack("empty", { policies: [{ name: "nothing", description: "Nothing.", validateResource() {} }] });`,
  );
  return folder;
}

export async function* timePacks(resources: number, names: string[], rounds: number): AsyncIterable<Result> {
  const stack = await createStack({ program: programOf(resources), wholeSdk: true });
  const folders = [emptyPack(stack.directory), ...names.map((name) => path.join(ENFORCE_PACK, "..", name))];
  const expected = new RegExp(`${resources + 2} to create`);
  const previews = folders.map((folder) => () => timed(() => stack.preview("--policy-pack", folder), expected));
  // The first run fills the caches.
  await previews[0]!();
  const [empty, ...ours] = await timeInTurns(rounds, previews);
  for (const [index, name] of names.entries()) {
    const what = `A preview of ${count(resources)} resources with \`${name}\``;
    yield inPairs(1.05, what, ours[index]!, empty!, "an empty pack");
  }
}

export const pack: Row = async function* ({ quick }) {
  yield* timePacks(30, ["enforce", "advise", "remediate"], quick ? 1 : 10);
  if (!quick) yield* timePacks(2000, ["enforce", "advise", "remediate"], 10);
};
