import { inspect } from "node:util";
import { afterAll, beforeAll, expect } from "vitest";
import { type Report, runRestart } from "../../../sdk/index.ts";
import { PROBE_POD } from "../../../sdk/restart/injectors/admission-path.ts";
import { LEASE, STAMP_ANNOTATION } from "../../../sdk/model/names.ts";
import {
  isConfined,
  LEAN_INSTALL,
  type Sandbox,
  startSandbox,
  waitFor,
  WEBHOOK_CONFIGURATION,
} from "../../sandbox/index.ts";
import { type Exchange, type FaultProxy, startProxy } from "../../sandbox/proxy.ts";
import { budget, deployment } from "../../support/workloads.ts";

/** One workload to evict under a budget, and one to surge. */
export const mixedFleet = () => [
  deployment("web", { replicas: 3 }),
  budget("web", { minAvailable: 2 }),
  deployment("solo", { replicas: 1 }),
];

export const isEviction = ({ path }: Exchange) => path.endsWith("/eviction");
export const isLease = ({ path }: Exchange) => path.includes("/leases");
export const outcomes = ({ workloads }: Report) =>
  Object.fromEntries(workloads.map(({ name, outcome, reason }) => [name, reason ? `${outcome}: ${reason}` : outcome]));

/** A repeatable series of numbers from 0 up to 1. SEED gives another. */
export function seeded(seed = Number(process.env.SEED ?? 7)) {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

export type Scenario = Awaited<ReturnType<typeof createScenario>>;

/** Starts one sandbox with KubeArmor for a file of tests, and gives the function that sets a scenario up in it. */
export function useScenarios(controller: { replicas?: number } = {}) {
  let sandbox: Sandbox;
  const proxies: FaultProxy[] = [];
  beforeAll(async () => {
    sandbox = await startSandbox({ audit: true });
    await sandbox.installKubeArmor({ ...LEAN_INSTALL, ...controller });
  });
  afterAll(async () => {
    for (const proxy of proxies) proxy.stop();
    await sandbox?.stop();
  });
  return async (namespace: string, fleet: any[] = mixedFleet()) => {
    const scenario = await createScenario(sandbox, namespace, fleet);
    proxies.push(scenario.proxy);
    return scenario;
  };
}

/**
 * A cluster admits one run at a time. So that scenarios can share one, each one's proxy keeps its Lease, and its search
 * for leftover preflight Jobs, in its own namespace.
 */
const keepingApart =
  (namespace: string) =>
  (url: string, body: string): [string, string] =>
    url.includes("/leases")
      ? [url.replace(LEASE.namespace, namespace), body.replace(LEASE.namespace, namespace)]
      : [url.replace("/batch/v1/jobs", `/batch/v1/namespaces/${namespace}/jobs`), body];

/** An unconfined fleet in a namespace, with a user, a proxy and a watcher of its own. */
async function createScenario(sandbox: Sandbox, namespace: string, fleet: any[]) {
  sandbox.webhook.setMode("inert", namespace);
  const [deployed, user] = await Promise.all([sandbox.deploy(namespace, fleet), sandbox.user(namespace)]);
  sandbox.webhook.setMode("up", namespace);
  const watcher = await sandbox.watch(namespace);
  const proxy = await startProxy(sandbox.endpoint, keepingApart(namespace));
  const originals = sandbox.pods(namespace);
  const { api } = sandbox;
  const within = (group: string, rest: string) => `${group}/namespaces/${namespace}/${rest}`;
  const leasePath = within("/apis/coordination.k8s.io/v1", `leases/${LEASE.name}`);
  const options = {
    name: namespace,
    kubeconfig: proxy.kubeconfig({ token: user.token }),
    namespaces: [namespace],
    recordNamespace: namespace,
    until: { confined: true },
    injector: { kubearmor: { webhook: WEBHOOK_CONFIGURATION } },
    statefulSets: "restart" as const,
    stages: [{ name: "all" }],
    soak: "300ms",
    podTimeout: "2m",
  };
  /** Everything that the product has reported, logged or thrown. */
  const said: string[] = [];
  const secrets = [user.token];
  const records = () => api.list(within("/api/v1", "configmaps"));
  const writes = () => sandbox.auditLog().filter((entry) => entry.user === user.username && entry.write);

  async function run(overrides: object = {}): Promise<Report> {
    const result = runRestart({ ...options, onProgress: (progress) => said.push(inspect(progress)), ...overrides });
    said.push(inspect(await result.catch((error) => error), { depth: null, maxStringLength: null }));
    return result;
  }

  /** Holds the first request that `matches` while `act` runs, then forwards it. Resolves once that has happened. */
  function before(matches: (exchange: Exchange) => boolean, act: () => unknown): Promise<unknown> {
    return new Promise((resolve) =>
      proxy.inject(async (exchange) => {
        if (matches(exchange)) {
          proxy.inject();
          const acting = Promise.resolve().then(act);
          resolve(acting);
          await acting.catch(() => {});
        }
        return exchange.forward();
      }),
    );
  }

  /** `replacedTwice` names the workloads that may lose a new pod: to a rollback, or to the fault itself. */
  async function expectPromisesKept({ replacedTwice = [] as string[] } = {}) {
    const verdict = await watcher.verdict();
    const shortName = (name: string) => name.slice(namespace.length + 1);
    const twice = verdict.replacedTwice.map(shortName);
    expect(verdict.incidents, JSON.stringify(verdict.pods)).toEqual([]);
    expect(twice.filter((name) => !replacedTwice.includes(name))).toEqual([]);

    // Preflight makes and removes one pod of its own, to try a Binding with.
    const onPods = writes().filter(
      ({ resource, name, body }) => resource?.startsWith("pods") && (name ?? body?.metadata?.name) !== PROBE_POD,
    );
    for (const { verb, resource, body } of onPods) {
      const uid = (body.deleteOptions ?? body).preconditions?.uid;
      const pod = verdict.pods.find((each) => each.uid === uid);
      expect(pod, `${verb} ${resource} names a pod of this fleet by UID`).toBeDefined();
      if (pod!.createdAt === undefined) expect(resource, "an old pod is only ever evicted").toBe("pods/eviction");
      else expect(replacedTwice).toContain(shortName(pod!.workload));
    }
    const written = JSON.stringify([said, await records(), await api.list(within("/api/v1", "events"))]);
    for (const secret of secrets) expect(written).not.toContain(secret);
    return verdict;
  }

  /** Each workload's spec is as it was deployed, but for the stamp. No Lease, Job or unfinished business remains. */
  async function expectNothingLeftBehind() {
    for (const { kind, metadata, spec } of deployed.filter(({ spec }) => spec.template)) {
      const now = await api.get(within("/apis/apps/v1", `${kind.toLowerCase()}s/${metadata.name}`));
      const { annotations: { [STAMP_ANNOTATION]: stamp, ...others } = {}, ...rest } = now.spec.template.metadata;
      expect({ ...now.spec, template: { ...now.spec.template, metadata: { ...rest, ...others } } }).toEqual(spec);
      const ours = now.metadata.managedFields.filter(({ manager }) => manager === "pulumi-kubearmor");
      expect(JSON.stringify(ours)).not.toMatch(/minReadySeconds|progressDeadlineSeconds|strategy/);
    }
    expect(await api.find(leasePath)).toBeUndefined();
    expect(await api.list(within("/apis/batch/v1", "jobs"))).toEqual([]);
    expect((await records()).map(({ data }) => JSON.parse(data.record).inFlight)).toEqual([{}]);
  }

  async function expectFinished(report: Report) {
    expect(report, JSON.stringify(report)).toMatchObject({
      state: "complete",
      counts: { planned: 0, skipped: 0, failed: 0 },
    });
    await expectPromisesKept();
    const pods = sandbox.pods(namespace).filter((pod) => pod.metadata.labels.app);
    expect(pods.map(isConfined)).toEqual(originals.map(() => true));
    await expectNothingLeftBehind();
  }

  return {
    ...{ sandbox, namespace, user, proxy, options, originals, said, secrets, leasePath },
    ...{ run, before, records, writes, expectPromisesKept, expectNothingLeftBehind, expectFinished },
    pods: (workload: string) => sandbox.pods(namespace, workload),
    deploymentPath: (name: string) => within("/apis/apps/v1", `deployments/${name}`),
    behave: (choose: (pod: any) => any) => sandbox.behave((pod) => pod.metadata.namespace === namespace && choose(pod)),
    untilSaid: (text: string) => waitFor(`"${text}" in ${namespace}`, () => said.some((line) => line.includes(text))),
  };
}
