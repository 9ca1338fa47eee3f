// What a pod gets, by the nodes that it could reach. 1.34 takes a profile from a Binding, and 1.37 refuses to.
import { afterAll, beforeAll, describe, expect } from "vitest";
import { isConfined, type Sandbox } from "../../sandbox/index.ts";
import { APPARMOR } from "../../sandbox/pods.ts";
import { story } from "../../support/story.ts";
import { daemonSet, deployment } from "../../support/workloads.ts";
import { aProfile } from "../../support/profile-name.ts";
import { requiredTerms, startCluster, untilOutcome, type Cluster } from "./cluster.ts";

const NODES = [
  { name: "armor", labels: { pool: "armor" } },
  // Its kubelet refuses any pod that has a profile.
  { name: "bpf", labels: { pool: "bpf" }, enforcer: "bpf" as const, appArmor: false },
];

const inPool = (pool: string) => deployment("web", { pod: { nodeSelector: { pool } } });
/** Each of its two pods could go to either node, and they cannot share one. */
const onBoth = (hostPort: number) => deployment("web", { container: { ports: [{ containerPort: 80, hostPort }] } });

const confinement = (sandbox: Sandbox, namespace: string) =>
  sandbox
    .pods(namespace)
    .map((pod) => `${pod.spec.nodeName}: ${pod.status.phase}, ${isConfined(pod) ? "profile" : "none"}`)
    .sort();

describe.each(["1.34", "1.37"])("on Kubernetes %s", (version) => {
  let cluster: Cluster;
  let sandbox: Sandbox;
  beforeAll(async () => {
    ({ sandbox } = cluster = await startCluster({ version, nodes: NODES }));
    expect(sandbox.version).toContain(`v${version}.`);
  });
  afterAll(() => sandbox?.stop());

  const test = story();

  test("a pod that can reach only AppArmor nodes is created with its profile, and shuns other nodes", async () => {
    await sandbox.deploy("all", inPool("armor"));
    expect(confinement(sandbox, "all")).toEqual(["armor: Running, profile", "armor: Running, profile"]);
    const [pod] = sandbox.pods("all");
    const profile = pod.spec.containers[0].securityContext.appArmorProfile.localhostProfile;
    expect(pod.metadata.annotations[`${APPARMOR}app`]).toBe(`localhost/${profile}`);
    expect(profile).toEqual(aProfile("all_web_app"));
    expect(sandbox.nodes.get("armor")!.kernel.label(pod)).toBe(`${profile} (enforce)`);
    const shunning = {
      key: "kubearmor.io/enforcer",
      operator: "NotIn",
      values: expect.arrayContaining(["bpf", "none"]),
    };
    expect(requiredTerms(pod)).toEqual([{ matchExpressions: [shunning] }]);
  });

  test("a pod that can reach none gets nothing", async () => {
    await sandbox.deploy("none", inPool("bpf"));
    expect(confinement(sandbox, "none")).toEqual(["bpf: Running, none", "bpf: Running, none"]);
    expect(sandbox.pods("none").map(requiredTerms)).toEqual([undefined, undefined]);
  });

  test("a pod that can reach both runs on either, with a profile only where its Binding may give one", async () => {
    await sandbox.deploy("some", onBoth(8001));
    const onAppArmor = version === "1.34" ? "profile" : "none";
    expect(confinement(sandbox, "some")).toEqual([`armor: Running, ${onAppArmor}`, "bpf: Running, none"]);
    expect(sandbox.pods("some").map(requiredTerms)).toEqual([undefined, undefined]);
  });

  test("confined pods that are restored as Velero does it start on a node with no AppArmor", async () => {
    const backedUp = [...sandbox.pods("all"), ...sandbox.pods("some")].filter(isConfined);
    const restored = backedUp.map(({ metadata: { name, labels, annotations }, spec }) => ({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name, annotations, labels: { ...labels, "velero.io/restore-name": "monday" } },
      // The selector stands for a cluster that has only such nodes. The host port is taken there.
      spec: {
        ...spec,
        nodeName: undefined,
        nodeSelector: { pool: "bpf" },
        containers: [{ ...spec.containers[0], ports: [] }],
      },
    }));
    await sandbox.deploy("restored", restored);
    expect(confinement(sandbox, "restored")).toEqual(Array(version === "1.34" ? 3 : 2).fill("bpf: Running, none"));
  });

  test("each pod of a DaemonSet is judged by its own node", async () => {
    await sandbox.deploy("daemons", daemonSet("logs"));
    expect(confinement(sandbox, "daemons")).toEqual(["armor: Running, profile", "bpf: Running, none"]);
  });

  test("with steer, a pod that can reach both is created with its profile, and goes to AppArmor", async () => {
    await cluster.install({ injection: { mixedNodes: "steer" } });
    await untilOutcome(sandbox, "injected");
    const preference = { matchExpressions: [{ key: "pool", operator: "In", values: ["bpf"] }] };
    const nodeAffinity = { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] };
    await sandbox.deploy("steered", deployment("web", { pod: { affinity: { nodeAffinity } } }));
    expect(confinement(sandbox, "steered")).toEqual(["armor: Running, profile", "armor: Running, profile"]);

    await sandbox.deploy("needs-both", onBoth(8003));
    expect(
      sandbox
        .pods("needs-both")
        .map(({ spec }) => spec.nodeName)
        .sort(),
    ).toEqual(["armor", "bpf"]);
  });

  if (version !== "1.34") return;
  test("new pods still start once the API server is 1.37, with no update", async () => {
    await cluster.install();
    await sandbox.restartApiServer("1.37");
    expect(sandbox.version).toContain("v1.37.");
    await untilOutcome(sandbox, "mixed-nodes");
    const refusals = new Set<string>();
    sandbox.mirrors.pods.subscribe(({ spec, status }) => {
      const scheduled = status.conditions?.find(({ type }) => type === "PodScheduled");
      if (!spec.nodeName && scheduled?.reason === "SchedulerError") refusals.add(scheduled.message);
    });
    await Promise.all([sandbox.deploy("upgraded", onBoth(8002)), sandbox.deploy("upgraded-all", inPool("armor"))]);
    expect([...refusals].join()).toContain("may not add AppArmor annotations");
    expect(confinement(sandbox, "upgraded")).toEqual(["armor: Running, none", "bpf: Running, none"]);
    expect(confinement(sandbox, "upgraded-all")).toEqual(["armor: Running, profile", "armor: Running, profile"]);
  });
});
