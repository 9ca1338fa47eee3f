// What a plan tells its reader: what stands to be lost, what was misspelt, and how long it takes.
import { describe, expect, test } from "vitest";
import { ApiError } from "../../../../sdk/model/errors.ts";
import { makePlan } from "../../../../sdk/restart/plan/plan.ts";
import { formatPlan } from "../../../../sdk/report/plan-text.ts";
import { Simulation } from "../../../simulation/index.ts";
import { claim, mounts } from "./fragments.ts";
import { minutesAgo, Scene } from "./scene.ts";

const mounted = (name, mountPath, source: object = { emptyDir: {} }, readOnly = false) => ({
  containers: [{ name: "app", image: "app:1", volumeMounts: [{ name, mountPath, readOnly }] }],
  volumes: [{ name, ...source }],
});
const pulling = (image, imagePullPolicy = "Always") => ({ containers: [{ name: "app", image, imagePullPolicy }] });
const notesOf = (spec, nodes = ["a", "a"]) => new Scene({ a: "9" }).add("web", nodes, { spec }).notes("web");

describe("what stands to be lost", () => {
  test.each([
    ["app:latest", "Always", true],
    ["registry.test:5000/app", "Always", true],
    ["app:main", "Always", true],
    ["app:1.4", "Always", false],
    ["app:latest@sha256:ab", "Always", false],
    ["app:latest", "IfNotPresent", false],
  ])("%s, pulled %s, may change: %s", (image, policy, floats) => {
    expect(notesOf(pulling(image, policy))).toEqual(
      floats ? [expect.stringMatching(/^Warning: .*another version/)] : [],
    );
  });

  test.each([
    [{ hostPath: { path: "/srv" } }, false, ["a"], true],
    [{ hostPath: { path: "/srv" } }, true, ["a"], false],
    [{ hostPath: { path: "/run/a.sock", type: "Socket" } }, false, ["a"], false],
    [{ hostPath: { path: "/srv" } }, false, ["a", "a"], false],
  ])("%j, read-only %s, on %j is shared for the first time: %s", (source, readOnly, nodes, shared) => {
    const warning = expect.stringMatching(/^Warning: .*at once on host path \/srv.*stopFirst/);
    expect(notesOf(mounted("d", "/d", source, readOnly), nodes)).toEqual(shared ? [warning] : []);
  });

  test("is never the canary while anything else can be, and shows in the summary of a large fleet", async () => {
    const sim = new Simulation().add(
      { name: "a-db", replicas: 1, podSpec: mounted("data", "/var/lib/mysql") },
      { name: "a-latest", replicas: 1, podSpec: pulling("app:latest") },
      ...Array.from({ length: 70 }, (_, index) => ({
        name: `w${index}`,
        replicas: 3,
        podSpec: mounted("tmp", "/tmp"),
      })),
    );
    const { report } = await sim.plan({ allowDataLoss: ["apps/a-db"] });
    const stageOf = (wanted) => report.workloads.find(({ name }) => name === wanted).stage;
    expect(["a-db", "a-latest", "w0"].map(stageOf)).toEqual(["stateful", "stateless", "canary"]);
    expect(formatPlan(report)).toMatch(
      /a-latest.*\n +Warning: .*app:latest[^]*a-db.*\n +Warning: .*real data, in emptyDir data/,
    );
  });
});

describe("a name that matches nothing", () => {
  const warningsOf = async (policy) => {
    const sim = new Simulation().add({ namespace: "shop", name: "api" }, { namespace: "pay", name: "web" });
    return (await sim.plan(policy)).report.notes ?? [];
  };

  test.each([
    [{ exclude: ["shop/apii"] }, 'In `exclude`, no workload matches "shop/apii" (did you mean "shop/api"?)'],
    [{ exclude: ["shop/StatefulSet/api"] }, '(did you mean "shop/Deployment/api"?)'],
    [{ excludeNamespaces: ["paay"] }, 'In excludeNamespaces, no namespace matches "paay" (did you mean "pay"?)'],
    [{ stopFirst: ["shpo/*"] }, 'In stopFirst, no workload matches "shpo/*"'],
    [{ allowDowntime: ["pay/wbe"] }, '(did you mean "pay/web"?)'],
    [{ namespaces: ["warehouse"] }, 'no namespace matches "warehouse".'],
    [{ stages: [{ name: "a", namespaces: ["shopp"] }, { name: "b" }] }, 'In `stages`, no namespace matches "shopp"'],
  ])("%j is warned of", async (policy, text) => {
    expect(await warningsOf(policy)).toEqual([expect.stringMatching(/^Warning: /)]);
    expect((await warningsOf(policy))[0]).toContain(text);
  });

  test("is no slip where KubeArmor put it there", async () => {
    expect(await warningsOf({ exclude: ["shop/a*"], excludeNamespaces: ["cilium", "kube-public", "p*"] })).toEqual([]);
  });
});

describe("the estimate", () => {
  const ready = (at) => [{ type: "Ready", status: "True", lastTransitionTime: minutesAgo(at) }];
  const seconds = (scene, policy) => makePlan(scene.situation(policy)).estimatedSeconds;

  test("leaves out the time that a pod waited for a node", () => {
    const shape = {
      metadata: { creationTimestamp: minutesAgo(20) },
      status: { startTime: minutesAgo(12), conditions: ready(11.5) },
    };
    expect(seconds(new Scene({ a: "9" }).add("web", ["a"], shape), { soak: "10s", bake: "0s" })).toBe(30 + 10);
  });

  test("has the bakes after the canary and before the end", () => {
    const scene = new Scene({ a: "9" }).add("one", ["a"]);
    expect(seconds(scene, {})).toBe(40 + 120);
    expect(seconds(scene.add("two", ["a"]), {})).toBe(2 * (40 + 120));
  });

  test("gathers speed with rampTo", () => {
    const scene = new Scene({ a: "9" });
    for (let index = 0; index < 14; index++) scene.add(`w${index}`, ["a"], { cpu: "0" });
    const pace = (rampTo) => ({
      stages: [{ name: "all" }],
      bake: "0s",
      concurrency: { workloads: 2, pods: 99, rampTo },
    });
    // Rounds of 2, 4 and 8 workloads, each of 40 s.
    expect([undefined, 4, 8].map((rampTo) => seconds(scene, pace(rampTo)))).toEqual([7 * 40, 4 * 40, 3 * 40]);
  });
});

describe("a webhook's backend", () => {
  function withInjector() {
    const sim = new Simulation().add({ name: "a-injector", replicas: 1 }, { name: "b" }, { name: "c" });
    const service = { namespace: "apps", name: "injector" };
    sim.addObject({ kind: "Service", metadata: service, spec: { selector: { app: "a-injector" } } });
    const webhooks = [{ name: "mesh.example.com", failurePolicy: "Ignore", clientConfig: { service } }];
    sim.addObject({ kind: "MutatingWebhookConfiguration", metadata: { name: "mesh" }, webhooks });
    return sim;
  }

  test("goes last and alone, and is not the canary", async () => {
    const { report, timeline } = await withInjector().plan();
    expect(report.workloads.at(-1)).toMatchObject({
      name: "a-injector",
      notes: [expect.stringContaining("warmUp"), expect.stringContaining("mesh.example.com")],
    });
    expect(timeline.spans[2].from).toBe(timeline.spans[1].to);
  });

  test("is planned as any other, with a note, for a caller who may read neither webhooks nor volumes", async () => {
    const sim = withInjector().add({ name: "files", podSpec: mounts("files") });
    sim.addObject(claim("files", "ReadWriteMany"));
    sim.intercept = ({ verb, kind }) => {
      if (verb === "list" && /^PersistentVolume$|Webhook/.test(kind)) throw new ApiError(403, "forbidden");
    };
    const { report } = await sim.plan();
    expect(report.counts.planned).toBe(4);
    expect(report.notes).toEqual([
      expect.stringContaining("persistentvolumes"),
      expect.stringContaining("webhook configurations"),
    ]);
  });
});
