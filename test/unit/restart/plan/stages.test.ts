import { describe, expect, test } from "vitest";
import { Simulation } from "../../../simulation/index.ts";
import { claim, mounts } from "./fragments.ts";

const ALL_KINDS = { statefulSets: "restart", daemonSets: "restart" } as const;

function mixedFleet() {
  const sim = new Simulation().add(
    { namespace: "prod", name: "api", replicas: 3, labels: { team: "red" } },
    { namespace: "prod", name: "db", kind: "StatefulSet" },
    { namespace: "prod", name: "logs", kind: "DaemonSet" },
    { namespace: "prod", name: "cache", podSpec: { volumes: [{ name: "disk", hostPath: { path: "/srv" } }] } },
    { namespace: "apps", name: "files", podSpec: mounts("files") },
    { namespace: "staging", name: "solo", replicas: 1, metadata: { labels: { team: "red" } } },
    { namespace: "staging-eu", name: "web", podMetadata: { annotations: { mesh: "on" } } },
    { namespace: "kube-system", name: "dns" },
  );
  sim.addObject(claim("files", "ReadWriteMany"));
  return sim.namespace("prod", { labels: { critical: "yes" } });
}

async function stagesOf(policy) {
  const { report } = await mixedFleet().plan({ ...ALL_KINDS, ...policy });
  const names = (stage) => report.workloads.filter((each) => each.stage === stage).map(({ name }) => name);
  return report.stages.map((stage) => `${stage}: ${names(stage).sort().join(" ")}`);
}

describe("stages", () => {
  test("by default: the one with least at risk, the stateless, the stateful, the daemons", async () => {
    expect(await stagesOf({})).toEqual([
      "canary: solo",
      "stateless: api web",
      "stateful: cache db files",
      "daemons: logs",
    ]);
  });

  test("a workload joins the first that picks it", async () => {
    const stages = [
      { name: "staging", namespaces: ["staging*"] },
      { name: "red", selector: { matchLabels: { team: "red" } } },
      { name: "rest" },
    ];
    expect(await stagesOf({ stages })).toEqual(["staging: solo web", "red: api", "rest: cache db files logs"]);
  });

  test("a percentage is of what is left, rounds up, and takes the least at risk", async () => {
    const stages = [{ name: "few", percent: 1 }, { name: "some", percent: 20 }, { name: "rest" }];
    expect(await stagesOf({ stages })).toEqual(["few: solo", "some: api web", "rest: cache db files logs"]);
  });

  test("a percentage beside another picker is of what that picks", async () => {
    const stages = [{ name: "pilot", namespaces: ["prod"], percent: 25 }, { name: "rest" }];
    expect((await stagesOf({ stages }))[0]).toBe("pilot: api");
  });

  test("each begins when the one before has ended", async () => {
    const sim = mixedFleet();
    const { workloads, stages } = await sim.run(ALL_KINDS);
    const stageOf = ({ workload }) => stages.indexOf(workloads.find(({ name }) => workload.endsWith(`/${name}`)).stage);
    const { removals, arrivals } = sim.witness;
    const order = [...removals, ...arrivals].sort((a, b) => a.at - b.at).map(stageOf);
    expect(order).toEqual(order.toSorted());
    expect(new Set(order).size).toBe(4);
  });
});

test.each([
  [{}, "api cache db files logs solo web"],
  [{ namespaces: ["staging*"] }, "solo web"],
  [{ namespaces: ["kube-*"] }, ""],
  [{ namespaces: ["kube-system"] }, "dns"],
  [{ excludeNamespaces: ["kubearmor", "prod", "*-eu"] }, "files solo"],
  [{ namespaces: ["staging*"], excludeNamespaces: ["staging"] }, "web"],
  [{ namespaceSelector: { matchLabels: { critical: "yes" } } }, "api cache db logs"],
  [{ selector: { matchLabels: { team: "red" } } }, "api solo"],
  [{ exclude: ["prod/DaemonSet/*", "*/web", "apps/*"] }, "api cache db solo"],
  [{ statefulSets: "skip", daemonSets: "skip" }, "api cache files solo web"],
  [{ where: { annotation: "mesh" } }, "web"],
  [{ where: { annotation: "mesh", value: "off" } }, ""],
  [{ where: { label: "app", value: "db" } }, "db"],
  [{ where: { container: "app", image: "app:*" }, namespaces: ["apps"] }, "files"],
  [{ where: { container: "app", image: "*:2" } }, ""],
])("the scope %j takes in: %s", async (policy, expected) => {
  const { report } = await mixedFleet().plan({ ...ALL_KINDS, ...policy });
  const planned = report.workloads.filter(({ outcome }) => outcome === "planned").map(({ name }) => name);
  expect(planned.sort().join(" ")).toBe(expected);
});

test.each([
  [{ container: "proxy" }, true],
  [{ container: "proxy", image: "*:1.27.1" }, true],
  [{ container: "proxy", image: "*:1.27" }, false],
  [{ container: "migrate" }, false],
  [{ annotation: "mesh/status" }, true],
  [{ annotation: "mesh/status", value: "" }, true],
  [{ annotation: "mesh/status", value: "on" }, false],
  [{ annotation: "constructor" }, false],
  [{ label: "app", value: "web" }, true],
  [{ label: "mesh/status" }, false],
  [{ confined: false }, true],
  [{ confined: true }, false],
])("until %j is met by a pod with a native sidecar and an annotation: %s", async (until, expected) => {
  const initContainers = [{ name: "migrate" }, { name: "proxy", image: "mesh/proxy:1.27.1", restartPolicy: "Always" }];
  const sim = new Simulation().add({
    name: "web",
    podMetadata: { annotations: { "mesh/status": "" } },
    podSpec: { initContainers },
  });
  expect((await sim.plan({ until })).report.workloads[0].outcome === "current").toBe(expected);
});
