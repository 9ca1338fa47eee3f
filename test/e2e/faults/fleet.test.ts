import { describe, expect, onTestFinished, test } from "vitest";
import { isConfined, isReady, waitFor } from "../../sandbox/index.ts";
import type { Exchange } from "../../sandbox/proxy.ts";
import { budget, deployment, service, statefulSet } from "../../support/workloads.ts";
import { isEviction, outcomes, type Scenario, useScenarios } from "./scenario.ts";

// With a second replica, the webhook outlasts the loss of a node.
const scenario = useScenarios({ replicas: 2 });
const isStamp = ({ method, path }: Exchange) => method === "PATCH" && path.includes("/deployments/");
const oneByOne = { concurrency: { workloads: 1 } };
const evictions = (s: Scenario) =>
  s.writes().filter(({ resource, code }) => resource === "pods/eviction" && code === 201);

/** Acts once the first new pod is Ready, before the run may take that for a passed soak. */
const duringSoak = (s: Scenario, act: (successor: any) => unknown) =>
  s.before(
    ({ method, path }) =>
      method === "GET" && /\/pods\/./.test(path) && !s.originals.some((pod) => path.endsWith(pod.metadata.name)),
    () => act(s.sandbox.pods(s.namespace).find((pod) => pod.metadata.labels.app && isConfined(pod))),
  );

const spread = (name: string) => {
  const labelSelector = { matchLabels: { app: name } };
  const apart = [{ labelSelector, topologyKey: "kubernetes.io/hostname" }];
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } };
  return deployment(name, { pod: { affinity } });
};

test("in mid-run, the new pod's node is drained: the run finishes", async () => {
  const s = await scenario("drain", [spread("web"), budget("web", { minAvailable: 1 })]);
  let node!: string;
  // Other scenarios leave pods that would block a drain of every namespace.
  const drained = duringSoak(s, ({ spec }) => s.sandbox.nodes.drain((node = spec.nodeName), s.namespace));
  const report = await s.run();
  await drained;
  await s.sandbox.nodes.cordon(node, false);
  expect(outcomes(report)).toEqual({ web: "restarted" });
  await s.expectPromisesKept({ replacedTwice: ["web"] });
  expect(evictions(s)).toHaveLength(2);
  expect(s.pods("web").map((pod) => isConfined(pod) && isReady(pod))).toEqual([true, true]);
});

describe.concurrent("in mid-run", () => {
  test.each(["down", "inert"] as const)("the webhook goes %s: it halts at the first bare pod", async (mode) => {
    const s = await scenario(`webhook-${mode}`, [deployment("a"), deployment("b"), deployment("c")]);
    const died = s.before(isEviction, () => s.sandbox.webhook.setMode(mode, s.namespace));
    const report = await s.run(oneByOne);
    await died;
    expect(report).toMatchObject({ state: "halted", detail: expect.stringContaining("the webhook is down") });
    expect(Object.values(outcomes(report)).sort()).toEqual(["failed: not-injected", "planned", "planned"]);
    expect(evictions(s)).toHaveLength(1);
    await s.expectPromisesKept();
    await s.expectNothingLeftBehind();
  });

  test.each([
    ["up", 5, "restarted"],
    ["down", 2, "restarted"],
    ["to-zero", 0, "current"],
  ])("a workload is scaled %s: it ends at its new size", async (name, replicas, outcome) => {
    const s = await scenario(`scaled-${name}`, [deployment("web", { replicas: 3 })]);
    const scaled = duringSoak(s, async () => {
      await s.sandbox.api.patch(s.deploymentPath("web"), { spec: { replicas } });
      await s.sandbox.settled(s.namespace);
    });
    expect(outcomes(await s.run())).toEqual({ web: outcome });
    await scaled;
    // Scaling down takes the youngest pod first.
    await s.expectPromisesKept({ replacedTwice: replicas < 3 ? ["web"] : [] });
    expect(s.pods("web").map(isConfined)).toEqual(Array(replicas).fill(true));
    expect(evictions(s).length).toBeLessThanOrEqual(3);
  });

  test.each([
    ["evict", 3],
    ["surge", 1],
  ])("a workload is redeployed during its %s: it is left to that rollout", async (method, replicas) => {
    const s = await scenario(`redeployed-${method}`, [deployment("web", { replicas })]);
    const template = { spec: { containers: [{ name: "app", image: "app:2" }] } };
    const redeployed = duringSoak(s, () => s.sandbox.api.patch(s.deploymentPath("web"), { spec: { template } }));
    expect(outcomes(await s.run())).toEqual({ web: "skipped: redeployed" });
    await redeployed;
    await s.sandbox.settled(s.namespace);
    await s.expectPromisesKept({ replacedTwice: ["web"] });
    expect(evictions(s)).toHaveLength(method === "evict" ? 1 : 0);
    expect(s.pods("web").map((pod) => pod.spec.containers[0].image)).toEqual(Array(replicas).fill("app:2"));
    expect((await s.sandbox.api.get(s.deploymentPath("web"))).spec.minReadySeconds).toBeUndefined();
  });

  test.each([
    ["evict", 2, isEviction],
    ["surge", 1, isStamp],
  ])("workloads are deleted just ahead of the first %s: the rest go on", async (method, replicas, trigger) => {
    const names = ["a", "b", "c"];
    const s = await scenario(
      `deleted-${method}`,
      names.map((name) => deployment(name, { replicas })),
    );
    const stages = names.map((app) => ({ name: app, selector: { matchLabels: { app } } }));
    const remove = (name: string) => s.sandbox.api.delete(s.deploymentPath(name));
    const deleted = s.before(trigger, () => Promise.all([remove("a"), remove("b")]));
    const report = await s.run({ stages });
    await deleted;
    expect(outcomes(report)).toEqual({ a: "skipped: deleted", b: "skipped: deleted", c: "restarted" });
    expect(await s.sandbox.api.find(s.deploymentPath("a"))).toBeUndefined();
    await s.expectPromisesKept({ replacedTwice: ["a"] });
  });

  test("Secrets are deleted: what needs one is left alone, and no answer holds a Secret's content", async () => {
    const content = Buffer.from("hunter2-hunter2").toString("base64");
    // kubectl apply repeats the content in an annotation, so even a Secret's metadata must not be read.
    const annotations = { "kubectl.kubernetes.io/last-applied-configuration": content };
    const many = Array.from({ length: 11 }, (_, index) => `kept-${index}`);
    const secrets = [...many, "late"].map((name) => ({
      apiVersion: "v1",
      kind: "Secret",
      metadata: { name, annotations },
      data: { key: content },
    }));
    const needing = (name: string, ...names: string[]) =>
      deployment(name, { container: { envFrom: names.map((each) => ({ secretRef: { name: each } })) } });
    const s = await scenario("needs", [needing("a", ...many), needing("b", "late"), needing("c", "gone")]);
    await s.sandbox.apply(secrets, s.namespace);
    const reads: Exchange[] = [];
    let deleted: Promise<unknown> | undefined;
    s.proxy.inject(async (exchange) => {
      // Uncompressed, so that the answer can be searched.
      delete exchange.headers["accept-encoding"];
      if (exchange.path.includes("/secrets")) reads.push(exchange);
      if (isEviction(exchange)) await (deleted ??= s.sandbox.api.delete("/api/v1/namespaces/needs/secrets/late"));
      return exchange.forward();
    });
    const stages = [{ name: "first", selector: { matchLabels: { app: "a" } } }, { name: "rest" }];
    const report = await s.run({ stages, preflight: false });
    expect(outcomes(report)).toEqual({
      a: "restarted",
      b: "skipped: missing-reference",
      c: "skipped: missing-reference",
    });
    expect((await s.expectPromisesKept()).touched).toEqual(["needs/a"]);
    expect(new Set(reads.map(({ path }) => path.split("/").at(-1)))).toEqual(new Set(["secrets", "late"]));
    const answers = reads.map((read) => read.relayed()).join();
    expect(answers).toContain("kept-10");
    expect(answers).not.toContain(content);
  });

  test.each(["evict", "surge"])(
    "pods listen some time after they are Ready: one serves throughout the %s",
    async (prefer) => {
      const listenMs = 1500;
      const s = await scenario(`warm-${prefer}`, [deployment("web"), service("web")]);
      const report = await s.run({ prefer, warmUp: "2s", preflight: false });
      expect(report.workloads).toMatchObject([{ method: prefer }]);
      await s.expectFinished(report);
      const { pods } = await s.expectPromisesKept();
      const servingAt = (time: number) =>
        pods.filter(
          ({ createdAt, readyAt = Infinity, deletedAt = Infinity }) =>
            (createdAt === undefined || readyAt + listenMs <= time) && time < deletedAt,
        ).length;
      const losses = pods.flatMap(({ deletedAt }) => deletedAt ?? []);
      expect(losses.map(servingAt)).toEqual(prefer === "surge" ? [2, 2] : [1, 1]);
    },
  );

  test("a budget appears that never opens: no further pod is evicted", async () => {
    const s = await scenario("budget", [deployment("web", { replicas: 3 })]);
    const added = s.before(isEviction, () => s.sandbox.deploy(s.namespace, [budget("web", { minAvailable: 3 })]));
    const report = await s.run({ podTimeout: "5s", preflight: false });
    await added;
    expect(report.workloads).toMatchObject([{ outcome: "skipped", detail: expect.stringContaining("budget") }]);
    expect((await s.expectPromisesKept()).touched).toEqual([]);
  });

  test("a Deployment's pod never finishes terminating: it is named, and never forced", async () => {
    const s = await scenario("stuck-deployment", [deployment("web")]);
    const [stuck] = s.originals;
    s.sandbox.kubelets.change(stuck, { stopMs: Infinity });
    const report = await s.run({ podTimeout: "12s", preflight: false });
    expect(report.workloads[0]!.notes!.join()).toContain(`${stuck.metadata.name} was still terminating`);
    await s.expectFinished(report);
  });

  test("a StatefulSet's pod never finishes terminating: it halts, and the others are left", async () => {
    const s = await scenario("stuck-statefulset", [statefulSet("db", { replicas: 3 })]);
    for (const pod of s.originals) s.sandbox.kubelets.change(pod, { stopMs: Infinity });
    const report = await s.run({ podTimeout: "3s", preflight: false });
    expect(report).toMatchObject({
      state: "halted",
      detail: expect.stringMatching(/db-2 on node .* still terminating/),
    });
    await s.expectPromisesKept();
    expect(s.pods("db").filter(isReady)).toHaveLength(2);
  });
});

describe("in mid-run, a node", () => {
  test("loses its agent: nothing new starts until it is back, and if it stays away the run halts", async () => {
    const s = await scenario("agent", [deployment("a"), deployment("b")]);
    const [agent] = s.sandbox.pods("kubearmor", "kubearmor");
    const agentNow = () =>
      s.sandbox.mirrors.pods.all("kubearmor").find((pod) => pod.metadata.uid === agent.metadata.uid);
    const agentIs = (ready: boolean) => {
      s.sandbox.kubelets.change(agent, { neverReady: !ready });
      return waitFor("the agent", () => isReady(agentNow()) === ready);
    };
    const agentDies = async () => {
      const watches = new Set(s.proxy.watches());
      await agentIs(false);
      const news = `"resourceVersion":"${agentNow().metadata.resourceVersion}"`;
      await waitFor("the run to hear of it", () => {
        for (const watch of s.proxy.watches()) watches.add(watch);
        return [...watches].some((watch) => watch.relayed().includes(news));
      });
    };
    const died = duringSoak(s, agentDies);
    const report = await s.run({ ...oneByOne, podTimeout: "8s", preflight: false });
    await died;
    await agentIs(true);
    expect(report).toMatchObject({
      reason: "injector-unhealthy",
      detail: expect.stringContaining(agent.spec.nodeName),
    });
    expect(evictions(s)).toHaveLength(1);

    const diedAgain = duringSoak(s, agentDies);
    s.said.length = 0;
    const running = s.run({ ...oneByOne, triggers: ["again"] });
    await diedAgain;
    await s.untilSaid(agent.spec.nodeName);
    expect(evictions(s)).toHaveLength(2);
    await agentIs(true);
    await s.expectFinished(await running);
  });

  test("is lost, with the new pod on it: the pod is tried elsewhere, and injection is not blamed", async () => {
    const s = await scenario("lost-node", [spread("web"), budget("web", { minAvailable: 1 })]);
    const lost = duringSoak(s, ({ spec }) => {
      onTestFinished(async () => {
        await s.sandbox.nodes.remove(spec.nodeName);
        const name = await s.sandbox.nodes.add();
        await waitFor("its agent", () =>
          s.sandbox.pods("kubearmor", "kubearmor").some((pod) => pod.spec.nodeName === name),
        );
        await s.sandbox.settled("kubearmor");
      });
      return s.sandbox.nodes.lose(spec.nodeName);
    });
    const report = await s.run();
    const verdict = await lost.then(() => s.expectPromisesKept({ replacedTwice: ["web"] }));
    expect(outcomes(report)).toEqual({ web: "restarted" });
    expect(report.workloads[0]!.notes!.join()).toContain("was lost to node");
    expect(verdict.minReady["lost-node/web"]).toBe(1);
    expect(s.writes().filter(({ resource }) => resource === "mutatingwebhookconfigurations")).toEqual([]);
  });
});
