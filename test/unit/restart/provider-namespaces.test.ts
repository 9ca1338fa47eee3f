import { expect, test } from "vitest";
import { isInjected, Simulation } from "../../simulation/index.ts";
import { after, CRASHES, fleetOf, outcomes, touched } from "./fleets.ts";

const AKS = { labels: { "kubernetes.azure.com/managedby": "aks" } };

/** One workload in each namespace, named after it. */
function managedFleet() {
  const names = ["apps", "openshift-dns", "openshifty", "gmp-system", "gke-managed-cim", "app-routing-system"];
  const sim = new Simulation().add(...names.map((name) => ({ name, namespace: name })));
  sim.namespace("app-routing-system", AKS);
  return sim;
}

test.for([
  [undefined, "apps openshifty"],
  [["*"], "apps openshifty"],
  [["openshift*", "app*"], "apps openshifty"],
  [["openshift-dns", "app-routing-system", "g*"], "app-routing-system openshift-dns"],
] as const)("namespaces %j restarts %s", async ([namespaces, expected]) => {
  const sim = managedFleet();
  expect((await sim.run({ namespaces })).state).toBe("complete");
  expect(touched(sim).sort().join(" ")).toBe(expected);
});

test("a glob that matches only the provider's namespaces is warned of", async () => {
  const { report } = await managedFleet().plan({ namespaces: ["openshift-*", "app*"] });
  expect(report.notes.filter((note) => note.includes("provider"))).toEqual([expect.stringContaining('"openshift-*"')]);
});

test("a pod that was once confined there is unconfined on the way out", async () => {
  const sim = managedFleet();
  await sim.run({ namespaces: ["openshift-dns"] });
  sim.webhook.up = false;
  const report = await sim.run({ until: { confined: false }, injector: undefined });
  expect([report.state, outcomes(report)["openshift-dns"], report.counts.restarted]).toEqual([
    "complete",
    "restarted",
    1,
  ]);
});

test("a halt stands when the workload that failed turns out to be the provider's", async () => {
  const sim = fleetOf(3, (name) => name === "w01" && { ...CRASHES, namespace: "add-on" });
  expect((await sim.run({ stages: [{ name: "first", namespaces: ["add-on"] }, { name: "rest" }] })).state).toBe(
    "halted",
  );
  sim.namespace("add-on", AKS);
  expect(await sim.run()).toMatchObject({ state: "halted", idle: true });
  expect(touched(sim)).toEqual(["w01"]);
});

test("what a killed run left in flight there is settled", async () => {
  const sim = fleetOf(1, () => ({ replicas: 1, spec: { minReadySeconds: 3 } })).install();
  const client = sim.connect();
  after(sim, 25, () => client.kill());
  await sim.run({}, { client });
  const minReadySeconds = () => sim.get("Deployment", "apps/w01").spec.minReadySeconds;
  expect(minReadySeconds()).toBeGreaterThan(3);
  sim.namespace("apps", AKS);
  expect((await sim.run()).state).toBe("complete");
  expect([minReadySeconds(), sim.pods("apps/w01").map(isInjected)]).toEqual([3, [true]]);
});
