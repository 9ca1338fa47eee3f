// A running pod does not miss a Secret that is gone. Its successor would.
import { expect, test } from "vitest";
import { ApiError } from "../../../sdk/model/errors.ts";
import { Simulation } from "../../simulation/index.ts";
import { after, outcomes, touched } from "./fleets.ts";

const container = (fields) => ({ containers: [{ name: "app", ...fields }] });
const volume = (source) => ({ volumes: [{ name: "files", ...source }] });
const fromSecret = (name) => container({ envFrom: [{ secretRef: { name } }] });
const object = (kind, name, namespace = "apps") => ({
  apiVersion: "v1",
  kind,
  metadata: { namespace, name },
  data: { key: "" },
});

// prettier-ignore
const WAYS: [string, string, (reference: any) => object][] = [
  ["a variable", "Secret", (ref) => container({ env: [{ name: "A", valueFrom: { secretKeyRef: { ...ref, key: "key" } } }] })],
  ["a variable", "ConfigMap", (ref) => container({ env: [{ name: "A", valueFrom: { configMapKeyRef: { ...ref, key: "key" } } }] })],
  ["envFrom", "Secret", (secretRef) => container({ envFrom: [{ secretRef }] })],
  ["an init container", "ConfigMap", (configMapRef) => ({ initContainers: [{ name: "init", envFrom: [{ configMapRef }] }] })],
  ["a volume", "Secret", ({ name, optional }) => volume({ secret: { secretName: name, optional } })],
  ["a volume", "ConfigMap", (configMap) => volume({ configMap })],
  ["a projection", "Secret", (secret) => volume({ projected: { sources: [{ secret }] } })],
  ["a projection", "ConfigMap", (configMap) => volume({ projected: { sources: [{ configMap }] } })],
];

test.each(WAYS)(
  "through %s, a %s that is gone keeps a workload from restarting, unless it is optional",
  async (_, kind, spec) => {
    const sim = new Simulation().add(
      { name: "lacks", podSpec: spec({ name: "gone" }) },
      { name: "optional", podSpec: spec({ name: "gone", optional: true }) },
      { name: "has", podSpec: spec({ name: "there" }) },
    );
    sim.addObject(object(kind, "there"));
    const { report } = await sim.plan();
    expect(outcomes(report)).toEqual({ lacks: "skipped: missing-reference", optional: "planned", has: "planned" });
    expect(report.workloads.at(-1).detail).toContain(`without ${kind} gone;`);
    await sim.run();
    expect(touched(sim).sort()).toEqual(["has", "optional"]);
  },
);

test.each([
  ["key lost of ConfigMap there", volume({ configMap: { name: "there", items: [{ key: "key" }, { key: "lost" }] } })],
  ["Secret gone", volume({ csi: { driver: "secrets-store.csi.k8s.io", nodePublishSecretRef: { name: "gone" } } })],
  ["pull secret gone", { imagePullSecrets: [{ name: "gone" }] }],
  ["ResourceClaimTemplate gpu", { resourceClaims: [{ name: "gpu", resourceClaimTemplateName: "gpu" }] }],
])("the plan names the missing %s", async (missing, podSpec) => {
  const sim = new Simulation().add({ name: "web", podSpec });
  sim.addObject(object("ConfigMap", "there"));
  expect((await sim.plan()).report.workloads[0].detail).toContain(`without ${missing};`);
});

test.each([
  ["evicted", 2],
  ["surged", 1],
])("a Secret that goes between the plan and the turn of a workload to be %s is missed in time", async (_, replicas) => {
  const sim = new Simulation().add(
    { name: "first", replicas: 1 },
    { name: "later", replicas, podSpec: fromSecret("key") },
  );
  const secret = sim.addObject(object("Secret", "key"));
  after(sim, 60, () => sim.store.delete(secret));
  expect(outcomes(await sim.run())).toEqual({ first: "restarted", later: "skipped: missing-reference" });
  expect(touched(sim)).toEqual(["first"]);
});

test("one pull secret of several will do", async () => {
  const sim = new Simulation().add({
    name: "web",
    podSpec: { imagePullSecrets: [{ name: "gone" }, { name: "there" }] },
  });
  sim.addObject(object("Secret", "there"));
  expect(outcomes((await sim.plan()).report)).toEqual({ web: "planned" });
});

test("a Secret that goes between two evictions stops the second", async () => {
  const sim = new Simulation().add({ name: "web", replicas: 3, podSpec: fromSecret("key") });
  const secret = sim.addObject(object("Secret", "key"));
  after(sim, 25, () => sim.store.delete(secret));
  expect(outcomes(await sim.run())).toEqual({ web: "skipped: missing-reference" });
  expect(sim.witness.removals).toHaveLength(1);
});

function refusing(sim: Simulation, verbs: string[]) {
  const asked: string[] = [];
  sim.intercept = ({ verb, kind }) => {
    if (kind === "Secret") asked.push(verb);
    if (kind === "Secret" && verbs.includes(verb)) throw new ApiError(403, "forbidden");
  };
  return asked;
}

test.each(["get", "list"])("without the right to %s Secrets, the other will do", async (verb) => {
  const sim = new Simulation().add({ name: "web", podSpec: fromSecret("gone") });
  refusing(sim, [verb]);
  expect(outcomes((await sim.plan()).report)).toEqual({ web: "skipped: missing-reference" });
});

test("without either, the plan and the run say what went unchecked", async () => {
  const sim = new Simulation().add({ name: "web", podSpec: fromSecret("gone") });
  refusing(sim, ["get", "list"]);
  const note = expect.stringMatching(/Secrets .* unchecked in apps: .* permission to get or list secrets/);
  expect((await sim.plan()).report).toMatchObject({ counts: { planned: 1 }, notes: [note] });
  expect(await sim.run()).toMatchObject({ counts: { restarted: 1 }, notes: [note] });
});

test("a preview asks once for a namespace's many Secrets, in a bounded number of namespaces", async () => {
  const names = (count) => Array.from({ length: count }, (_, index) => `n${index}`);
  const podSpec = container({ envFrom: names(20).map((name) => ({ secretRef: { name } })) });
  const sim = new Simulation().add(
    ...names(101).map((namespace) => ({ name: "web", namespace, replicas: 1, podSpec })),
  );
  const asked = refusing(sim, []);
  const { report } = await sim.plan();
  expect(asked).toEqual(Array(100).fill("list"));
  expect(report.notes).toContainEqual(expect.stringContaining("only 100 namespaces; the run looks in all 101"));
});
