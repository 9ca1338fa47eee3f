/** Each component in the program's own process, and through the plugin, beside its objects as plain resources. */
import { writeFileSync } from "node:fs";
import path from "node:path";
import { startSandbox } from "../../sandbox/index.ts";
import { createStack, remoteComponent, type Stack } from "../../support/pulumi.ts";
import { timed, timeInTurns } from "../measure.ts";
import { count, inPairs, type Result, type Row, time } from "../result.ts";
import { confinedFleet, deployFleet, fileOf, policiesFor, sizesFor } from "../sizes.ts";

type Args = [type: string, args: object];

const stackOf = (kubeconfig: string, program: string) => createStack({ kubeconfig, program, wholeSdk: true });

export const asComponent = (kubeconfig: string, [type, args]: Args): Promise<Stack> =>
  stackOf(kubeconfig, `import { ${type} } from "pulumi-kubearmor"; new ${type}("bench", ${JSON.stringify(args)});`);

/** As a generated SDK calls it. The program stays in Node.js, so that the language is not what differs. */
export async function throughPlugin(kubeconfig: string, [type, args]: Args): Promise<Stack> {
  const stack = await stackOf(kubeconfig, remoteComponent(type, "bench", args));
  stack.usePlugin();
  return stack;
}

const PLAIN = `import * as pulumi from "@pulumi/pulumi";
  import * as k8s from "@pulumi/kubernetes";
  import { readFileSync } from "node:fs";
  const reveal = (_, value) => (value?.plaintext ? pulumi.secret(JSON.parse(value.plaintext)) : value);
  for (const [index, { type, inputs }] of JSON.parse(readFileSync("objects.json", "utf8"), reveal).entries()) {
    const [, group, version, kind] = /:([^./]+).*\\/(.+):(.+)/.exec(type);
    const custom = kind.endsWith("Patch") ? "CustomResourcePatch" : "CustomResource";
    new (k8s[group]?.[version][kind] ?? k8s.apiextensions[custom])("object-" + index, inputs);
  }`;

/** A stack that takes on the Kubernetes objects of another, as plain resources with no order among them. */
export async function plainTwin(kubeconfig: string, original: Stack): Promise<Stack> {
  const { resources } = JSON.parse((await original.run("stack", "export", "--show-secrets")).stdout).deployment;
  const twin = await stackOf(kubeconfig, PLAIN);
  Object.assign(twin.env, { PULUMI_K8S_ENABLE_PATCH_FORCE: "true" });
  const objects = resources.filter(({ type }) => type.startsWith("kubernetes:"));
  writeFileSync(path.join(twin.directory, "objects.json"), JSON.stringify(objects));
  await timed(twin.up, /created/);
  return twin;
}

const NOTHING_TO_DO = /Resources:\s+\d+ unchanged/;

export async function* timeComponent(
  kubeconfig: string,
  given: Args,
  workloads: number,
  rounds: number,
): AsyncIterable<Result> {
  for (const [through, make] of Object.entries({ component: asComponent, plugin: throughPlugin })) {
    const what = `\`${given[0]}\`, ${through}, ${count(workloads)} workloads`;
    const stack = await make(kubeconfig, given);
    const created = await timed(stack.up, /created/);
    const twin = await plainTwin(kubeconfig, stack);
    for (const command of ["preview", "up"] as const) {
      const trials = [stack, twin].map((each) => () => timed(each[command], NOTHING_TO_DO));
      const [ours, peer] = await timeInTurns(rounds, trials);
      yield inPairs(1.25, `${what}: \`${command}\` with nothing to do`, ours!, peer!, "plain resources");
    }
    const destroyed = await timed(stack.destroy, /deleted/);
    yield { what: `${what}: first \`up\`; \`destroy\``, ours: `${time(created)}; ${time(destroyed)}` };
  }
}

/** `KubeArmor` is `Agent`, `Controller` and `Webhook` together. */
export const install: Row = async function* ({ quick }) {
  for (const workloads of sizesFor(quick)) {
    const sandbox = await startSandbox({ nodes: 3 });
    try {
      await deployFleet(sandbox, workloads);
      yield* timeComponent(sandbox.kubeconfig, ["KubeArmor", {}], workloads, quick ? 1 : 6);
    } finally {
      await sandbox.stop();
    }
  }
};

export function others(workloads: number): Args[] {
  const rollout = { trial: "1s", bake: "0s" };
  const [{ metadata, spec }] = policiesFor(1, "apt") as [any];
  const injector = { service: { namespace: "default", name: "injector" }, path: "/", carries: { label: "injected" } };
  return [
    ["SecurityPolicy", { metadata, spec, rollout }],
    ["PolicySet", { files: [fileOf(policiesFor(workloads, "curl"))], rollout }],
    ["HardeningBaseline", {}],
    ["StagedRestart", { triggers: ["once"], namespaces: ["team-0"], soak: "0s" }],
    // No injector runs, so there is nothing to prove.
    ["InjectionWebhook", { ...injector, injection: { enabled: false } }],
  ];
}

export const components: Row = async function* ({ quick }) {
  for (const workloads of sizesFor(quick)) {
    const { sandbox, stop } = await confinedFleet(workloads);
    try {
      for (const each of others(workloads)) yield* timeComponent(sandbox.kubeconfig, each, workloads, quick ? 1 : 2);
    } finally {
      await stop();
    }
  }
};
