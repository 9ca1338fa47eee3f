// A deletion reaches the run through one watch for each kind, and those keep no order among themselves.
import { describe, expect, test } from "vitest";
import { Simulation, type WorkloadSpec } from "../../simulation/index.ts";
import { ownedBy } from "../../simulation/controllers/control-loop.ts";
import { podObject } from "./plan/fragments.ts";
import { after, ALL_KINDS, outcomes } from "./fleets.ts";

const ORDERS = [
  ["owner", "ReplicaSet", "Pod"],
  ["owner", "Pod", "ReplicaSet"],
  ["ReplicaSet", "owner", "Pod"],
  ["ReplicaSet", "Pod", "owner"],
  ["Pod", "owner", "ReplicaSet"],
  ["Pod", "ReplicaSet", "owner"],
];
const NAMES = ["a", "b", "c"];
const POLICY = { ...ALL_KINDS, stages: NAMES.map((app) => ({ name: app, selector: { matchLabels: { app } } })) };

/** Three workloads. `remove` deletes some, after which each watch is 3 s behind the one before it in `order`. */
function fleet(shape: Partial<WorkloadSpec>, order: string[]) {
  const { kind = "Deployment" } = shape;
  let lags = false;
  const watchLagMs = (watched: string) =>
    2 + (lags ? 3000 * Math.max(0, order.indexOf(watched === kind ? "owner" : watched)) : 0);
  const sim = new Simulation({ watchLagMs }).add(...NAMES.map((name) => ({ name, ...shape })));
  const remove = (...names: string[]) => {
    lags = true;
    for (const name of names) sim.store.delete(sim.get(kind, `apps/${name}`));
    sim.clock.after(1000, () => (lags = false));
  };
  return { sim, remove };
}

const SHAPES: [string, Partial<WorkloadSpec>][] = [
  ["an evicted Deployment", { replicas: 2 }],
  ["a surged Deployment", { replicas: 1 }],
  ["a StatefulSet", { kind: "StatefulSet" }],
  ["a DaemonSet", { kind: "DaemonSet" }],
];

describe.each(SHAPES)("%s is reported as deleted", (_, shape) => {
  describe.each(ORDERS)("when news comes of the %s, then the %s, then the %s", (...order) => {
    test("just ahead of its first step, and so is the next in line", async () => {
      const { sim, remove } = fleet(shape, order);
      sim.intercept = ({ verb, kind }) => {
        const isStep = verb === "evict" || (verb === "patch" && kind === "Deployment");
        if (isStep && sim.get(shape.kind ?? "Deployment", "apps/a")) remove("a", "b");
      };
      expect(outcomes(await sim.run(POLICY))).toEqual({ a: "skipped: deleted", b: "skipped: deleted", c: "restarted" });
    });

    test("in its soak", async () => {
      const { sim, remove } = fleet(shape, order);
      after(sim, 25, () => remove("a"));
      expect(outcomes(await sim.run(POLICY))).toEqual({ a: "skipped: deleted", b: "restarted", c: "restarted" });
    });

    test("as its turn comes", async () => {
      const { sim, remove } = fleet(shape, order);
      const onProgress = ({ message = "" }) =>
        message.startsWith("Baking") &&
        sim.get(shape.kind ?? "Deployment", "apps/b") &&
        after(sim, 118.5, () => remove("b"));
      const report = await sim.run(POLICY, { onProgress });
      expect(outcomes(report)).toEqual({ a: "restarted", b: "skipped: deleted", c: "restarted" });
    });
  });
});

test.each([
  ["a Deployment that a finalizer keeps", "Deployment", "apps/web"],
  ["a namespace", "Namespace", "apps"],
])("%s counts as deleted from when its deletion begins", async (_, kind, key) => {
  const sim = new Simulation().add({ name: "web" });
  after(sim, 25, () => sim.edit(kind, key, { metadata: { deletionTimestamp: sim.store.timestamp() } }));
  expect(outcomes(await sim.run())).toEqual({ web: "skipped: deleted" });
  expect(sim.witness.removals).toHaveLength(1);
});

test.each([
  [true, "skipped: deleted"],
  [false, "failed: no-successor"],
])("where no successor comes, the custom resource is looked up: deleted %s gives %s", async (isDeleted, outcome) => {
  const sim = new Simulation();
  const [owner] = ["web", "other"].map((name) =>
    sim.addObject({ apiVersion: "example.com/v1", kind: "Cluster", metadata: { namespace: "apps", name } }),
  );
  for (const name of ["web-1", "web-2"]) sim.addObject(podObject({ name, ownerReferences: ownedBy(owner) }));
  if (isDeleted) after(sim, 60, () => sim.store.delete(owner));
  expect(outcomes(await sim.run({ allowOperatorOwned: ["apps/web"] }))).toEqual({ web: outcome });
});
