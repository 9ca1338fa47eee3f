import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack, ENFORCE_PACK } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { atMost, count, sum, time, type Row } from "../result.ts";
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

export const pack: Row = async function* ({ quick }) {
  const resources = quick ? 30 : 2000;
  const stack = await createStack({ program: programOf(resources), wholeSdk: true });
  const empty = emptyPack(stack.directory);
  const packs = [ENFORCE_PACK, path.join(ENFORCE_PACK, "..", "remediate"), empty];
  const times = new Map<string, number[]>(packs.map((folder) => [folder, []]));
  // In this order, a steady drift in the machine's speed cancels out.
  for (const folder of quick ? packs : [...packs, ...packs.toReversed()]) {
    const started = Date.now();
    const { code, output } = await stack.preview("--policy-pack", folder);
    if (code !== 0 || !output.includes(`${resources + 2} to create`)) throw new Error(output.slice(-3000));
    times.get(folder)!.push(Date.now() - started);
  }
  const [enforce, remediate, peer] = times.values().map((each) => sum(each) / each.length);
  for (const [name, ours] of Object.entries({ enforce, remediate })) {
    yield atMost(1.1, `A preview of ${count(resources)} resources with \`${name}\``, {
      ours,
      peer,
      peerName: "an empty pack",
      format: time,
    });
  }
};
