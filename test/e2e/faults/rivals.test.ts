import { describe, expect, test } from "vitest";
import { inspectRestart, planRestart } from "../../../sdk/index.ts";
import { waitFor } from "../../sandbox/index.ts";
import { deployment } from "../../support/workloads.ts";
import { isEviction, isLease, type Scenario, useScenarios } from "./scenario.ts";

const scenario = useScenarios();
const evictions = (s: Scenario) => s.writes().filter(({ resource }) => resource === "pods/eviction");
const recordPath = ({ metadata }: any) => `/api/v1/namespaces/${metadata.namespace}/configmaps/${metadata.name}`;

describe.concurrent("another run", () => {
  test.each(["same", "other"])(
    "of the %s name waits, names the holder, and finds nothing left to do",
    async (which) => {
      const s = await scenario(`second-${which}`);
      let second!: Promise<any>;
      const waited = s.before(isEviction, () => {
        second = s.run({ name: which === "same" ? s.namespace : "other" });
        return s.untilSaid(`lease, which is held by ${s.namespace} on `);
      });
      expect(await s.run()).toMatchObject({ state: "complete", counts: { restarted: 2 } });
      await waited;
      expect(await second).toMatchObject({ state: "complete", counts: { restarted: 0, current: 2 } });
      await s.expectPromisesKept();
      expect(evictions(s)).toHaveLength(3);
    },
  );

  test.each([
    ["taken", "is now held by somebody else"],
    ["deleted", "was deleted"],
  ])("goes on after the first, whose lease was %s, has stopped", async (fate, cause) => {
    const s = await scenario(`lease-${fate}`, [deployment("web", { replicas: 3 })]);
    const { api } = s.sandbox;
    const stolen = { spec: { holderIdentity: "somebody else" } };
    const lost = s.before(isEviction, () =>
      fate === "taken" ? api.patch(s.leasePath, stolen) : api.delete(s.leasePath),
    );
    const report = await s.run({ soak: "10m", preflight: false });
    await lost;
    expect(report).toMatchObject({ state: "halted", reason: "lease-lost", detail: expect.stringContaining(cause) });
    await waitFor("the audit log", () => evictions(s).length > 0);
    expect(evictions(s)).toHaveLength(1);
    expect((await api.find(s.leasePath))?.spec.holderIdentity).toBe(fate === "taken" ? "somebody else" : undefined);

    await api.request("DELETE", s.leasePath);
    await s.expectFinished(await s.run());
  });

  test("takes over from one that is cut off, whose pending writes never land", async () => {
    const s = await scenario("partition", [deployment("web", { replicas: 3 })]);
    const { token } = await s.sandbox.serviceAccount("default", s.namespace);
    let phase: "before" | "cut off" | "healed" = "before";
    const late: string[] = [];
    s.proxy.inject((exchange) => {
      if (exchange.headers.authorization === `Bearer ${token}`) return exchange.forward();
      if (phase === "before" && isEviction(exchange)) phase = "cut off";
      if (phase === "healed" && exchange.isWrite && !isLease(exchange)) late.push(exchange.path);
      return phase === "cut off" ? exchange.hangUp() : exchange.forward();
    });
    const first = s.run({ preflight: false });
    await waitFor("the partition", () => phase === "cut off");
    const second = await s.run({ kubeconfig: s.proxy.kubeconfig({ token }), preflight: false });
    phase = "healed";
    expect(await first).toMatchObject({ state: "halted", reason: "lease-lost" });
    expect(late).toEqual([]);
    await s.expectFinished(second);
  });
});

describe.concurrent("nothing is written when", () => {
  test("the kubeconfig now points at another cluster", async () => {
    const s = await scenario("elsewhere", [deployment("web")]);
    const { clusterUid } = await inspectRestart(s.options);
    s.proxy.inject((exchange) =>
      exchange.path === "/api/v1/namespaces/kube-system"
        ? exchange.answer(200, { metadata: { name: "kube-system", uid: "of-another-cluster" } })
        : exchange.forward(),
    );
    await expect(s.run({ clusterUid })).rejects.toThrow("The kubeconfig now points at another cluster");
    expect(s.writes()).toEqual([]);
  });

  test("the run record is corrupt, or from a newer version", async () => {
    const s = await scenario("record", [deployment("web")]);
    expect(await s.run({ signal: AbortSignal.abort() })).toMatchObject({ state: "paused" });
    const [stored] = await s.records();
    const good = JSON.parse(stored.data.record);
    const since = Date.now();
    for (const [record, message] of [
      [stored.data.record.slice(0, 50), /is corrupt at record\. .*kubectl delete configmap -n record /],
      [null, /is corrupt/],
      [JSON.stringify({ ...good, inFlight: { web: 1 } }), /is corrupt at record\.inFlight\.web/],
      [JSON.stringify({ ...good, version: good.version + 1 }), /from a newer release.*Upgrade pulumi-kubearmor/],
    ] as const) {
      await s.sandbox.api.patch(recordPath(stored), { data: { record } });
      await expect(s.run()).rejects.toThrow(message);
      await expect(planRestart(s.options)).rejects.toThrow(message);
    }
    expect(s.writes().filter(({ at }) => at > since)).toEqual([]);

    await s.sandbox.api.delete(recordPath(stored));
    await s.expectFinished(await s.run());
  });
});

test.concurrent("a record that is deleted in mid-run is written again", async () => {
  const s = await scenario("record-deleted");
  const deleted = s.before(isEviction, async () => s.sandbox.api.delete(recordPath((await s.records())[0])));
  await s.expectFinished(await s.run());
  await deleted;
});

test.concurrent("secret triggers, and the credentials of a gate that fails, are repeated nowhere", async () => {
  const s = await scenario("secrets", [deployment("web")]);
  s.secrets.push("secret-trigger", "secret-header", "secret-path", "secret-query");
  const { server } = JSON.parse(s.options.kubeconfig).clusters[0].cluster;
  const http = { url: `${server}/secret-path?key=secret-query`, headers: { authorization: "secret-header" } };
  const report = await s.run({ triggers: ["secret-trigger"], gates: [{ http }], podTimeout: "1s", preflight: false });
  expect(report).toMatchObject({ state: "halted", reason: "gate-closed" });
  expect((await s.expectPromisesKept()).touched).toEqual([]);
});
