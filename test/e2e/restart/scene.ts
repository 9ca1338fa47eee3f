import { afterAll, beforeAll, expect } from "vitest";
import { connect } from "../../../sdk/cluster/index.ts";
import { planRestart, runRestart } from "../../../sdk/index.ts";
import { findRuns } from "../../../sdk/engine/record/store.ts";
import { isConfined, LEAN_INSTALL, startSandbox, WEBHOOK_CONFIGURATION, type Sandbox } from "../../sandbox/index.ts";

export const NO_HARM = { outages: [], brokenBudgets: [], replacedTwice: [] };

/** The outcome of each workload by name, with its method or its reason. */
export const outcomes = (report) =>
  Object.fromEntries(
    report.workloads.map(({ name, outcome, reason, method }) => [name, [outcome, reason ?? method].join(" ").trim()]),
  );

export const entry = (report, name) => report.workloads.find((workload) => workload.name === name);

/** One sandbox with KubeArmor for the file. Each scene is a namespace of pods that the webhook has not yet seen. */
export function useScenes() {
  let sandbox: Sandbox;
  beforeAll(async () => {
    sandbox = await startSandbox({ audit: true });
    await sandbox.installKubeArmor(LEAN_INSTALL);
  });
  afterAll(() => sandbox?.stop());

  return async function scene(namespace: string, objects: any[], before?: (sandbox: Sandbox) => Promise<unknown>) {
    sandbox.webhook.setMode("inert", namespace);
    await sandbox.deploy(namespace, objects);
    await before?.(sandbox);
    sandbox.webhook.setMode("up", namespace);
    const watcher = await sandbox.watch(namespace);
    const options = (policy) => ({
      kubeconfig: sandbox.kubeconfig,
      name: namespace,
      namespaces: [namespace],
      until: { confined: true },
      injector: { kubearmor: { webhook: WEBHOOK_CONFIGURATION } },
      statefulSets: "restart",
      daemonSets: "restart",
      soak: "200ms",
      podTimeout: "2m",
      preflight: false,
      ...policy,
    });
    const path = (plural: string, name: string) => `/apis/apps/v1/namespaces/${namespace}/${plural}/${name}`;
    return {
      sandbox,
      path,
      plan: (policy = {}) => planRestart(options(policy)),
      run: (policy = {}) => runRestart(options(policy)),
      verdict: () => watcher.verdict(),
      pods: (workload?: string) => sandbox.pods(namespace, workload),
      get: (plural: string, name: string) => sandbox.api.get(path(plural, name)),
      /** Chooses how this namespace's new pods behave. */
      behave: (choose) => sandbox.behave((pod) => pod.metadata.namespace === namespace && choose(pod)),
      /** The product's writes in this namespace, dry runs aside, as "verb resource". */
      writes: () =>
        sandbox
          .auditLog()
          .filter((it) => it.namespace === namespace && !it.dryRun && !["get", "list", "watch"].includes(it.verb))
          .map((it) => `${it.verb} ${it.resource}`),
      /** Does what a command of the command line does. */
      async ask(request, ...args) {
        const cluster = await connect({ kubeconfig: sandbox.kubeconfig });
        const stored = (await findRuns(cluster)).find(({ name }) => name === namespace);
        return request(cluster, stored, ...args).finally(() => cluster.close());
      },
      async expectConfinedWithoutHarm() {
        expect(await watcher.verdict()).toMatchObject(NO_HARM);
        expect(sandbox.pods(namespace).filter((pod) => !isConfined(pod))).toEqual([]);
      },
    };
  };
}

/** Registers a custom resource, and resolves with an owner reference to one such object. */
export async function customOwner(sandbox: Sandbox, type: string, metadata: object, rest = {}) {
  const [group, kind] = type.split("/");
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  await sandbox.apply({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind, plural },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  });
  const apiVersion = `${group}/v1`;
  const [owner] = await sandbox.apply({ apiVersion, kind, metadata, ...rest });
  return { apiVersion, kind, name: owner.metadata.name, uid: owner.metadata.uid, controller: true };
}
