// One story on one node, since each boot and each start of the agent takes minutes.
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { enforcerState, kernelReport } from "../../sdk/model/enforcer.ts";
import { coverage, verify } from "../../sdk/index.ts";
import type { Stack } from "../support/pulumi.ts";
import { waitFor } from "../support/wait.ts";
import {
  application,
  isReady,
  lacksAgent,
  LAUNCHER,
  MARKED,
  NODE_NAME,
  OTHER,
  PATIENCE_MS,
  profileOf,
  startNode,
} from "./harness/index.ts";
import { tryToRun, type RealNode } from "./harness/index.ts";
import { agentPod, containerIds, eventually, HOST_MARKED, IN_SHOP, outcomes, program } from "./scenario.ts";
import { deployConfined, runOnHost, stopAgent, succeeds } from "./scenario.ts";

const RESTART = {
  stages: [{ name: "web", selector: { matchLabels: { app: "web" } } }, { name: "rest" }],
  soak: "30s",
  bake: "0s",
  maxFailures: 1,
};
const CONFINED = expect.stringMatching(/^kubearmor-shop_web_app_[0-9a-f]+ \(enforce\)$/);
const DENIED = ["denied", "denied"];

describe.skipIf(lacksAgent)("on AppArmor", () => {
  let node: RealNode;
  let stack: Stack;
  const web = () => node.readyPods("shop", "app=web", 2);
  const loadedProfiles = () => node.vm.sh("cat /sys/kernel/security/apparmor/profiles; ls /etc/apparmor.d");

  beforeAll(async () => {
    node = await startNode("apparmor");
    await node.vm.sh(`cp /usr/bin/true ${HOST_MARKED}`);
    const needy = application("needy", { ...IN_SHOP, container: { args: ["-needs", MARKED] } });
    await node.deploy("shop", [application("web", IN_SHOP), needy]);
    stack = await node.stack({ program: program({ restart: RESTART }, [MARKED]) });
  });
  afterAll(() => node?.stop());

  test("before the install, the application runs the marked binary", async () => {
    expect(await outcomes(await web(), MARKED)).toEqual(["ran", "ran"]);
    expect(await runOnHost(node)).toBe("ran");
  });

  test("up confines it, and rolls back a workload that needs the binary, with no outage", async () => {
    const update = stack.up();
    let fewestReady = Infinity;
    while (!(await Promise.race([update, sleep(500)]))) {
      fewestReady = Math.min(fewestReady, (await node.pods("shop", "app=needy")).filter(isReady).length);
    }
    await succeeds(update);
    const { report, enforcers } = await stack.outputs();
    expect(enforcers).toEqual({ [NODE_NAME]: "apparmor" });
    expect(report.counts, JSON.stringify(report)).toMatchObject({ restarted: 1, failed: 1 });
    expect(await outcomes(await web(), MARKED)).toEqual(DENIED);
    expect(await outcomes(await web(), OTHER)).toEqual(["ran", "ran"]);
    expect(await outcomes(await node.readyPods("shop", "app=needy", 2), MARKED)).toEqual(["ran", "ran"]);
    expect(fewestReady).toBeGreaterThan(0);
  });

  test("two minutes later it is still denied, and verify and coverage agree", async () => {
    const [proof] = await Promise.all([verify({ kubeconfig: node.kubeconfig, timeout: "10m" }), sleep(120_000)]);
    expect(await outcomes(await web(), MARKED)).toEqual(DENIED);
    expect(await Promise.all((await web()).map(profileOf))).toEqual([CONFINED, CONFINED]);
    expect(kernelReport(await node.object())).toEqual({ lost: [] });
    expect(proof.outcome, JSON.stringify(proof)).toBe("passed");
    const { workloads } = await coverage({ kubeconfig: node.kubeconfig });
    expect(workloads.filter((each) => each.protected).map(({ name }) => name)).toEqual(["web"]);
  });

  test("a changed policy reaches the running processes", async () => {
    const pods = await web();
    stack.setProgram(program({ restart: RESTART }, [MARKED, OTHER]));
    await succeeds(stack.up());
    await eventually(() => outcomes(pods, OTHER)).toEqual(DENIED);
    expect(await outcomes(pods, MARKED)).toEqual(DENIED);
    expect(containerIds(await web())).toEqual(containerIds(pods));
  });

  test("a deleted pod goes, and its successor is denied", async () => {
    await node.remove((await web())[0]);
    expect(await outcomes(await web(), MARKED)).toEqual(DENIED);
  });

  describe("with no unloading", () => {
    let pod: any;
    const tries = () =>
      Promise.all([[MARKED], [LAUNCHER, MARKED], [OTHER]].map((command) => tryToRun(pod, ...command)));
    function setPolicy(action: string, matchPaths: object[], more = {}) {
      const spec = { selector: { matchLabels: { app: "tool" } }, action, process: { matchPaths }, ...more };
      return node.apply(
        [{ apiVersion: "security.kubearmor.com/v1", kind: "KubeArmorPolicy", metadata: { name: "rules" }, spec }],
        "lists",
      );
    }

    beforeAll(async () => {
      const metadata = { name: "lists", annotations: { "kubearmor-file-posture": "block" } };
      await node.api.post("/api/v1/namespaces", { metadata });
      await deployConfined(node, "lists", [application("tool", { replicas: 1 })]);
      [pod] = await node.pods("lists");
    });
    afterAll(async () => {
      await node.api.delete("/apis/apps/v1/namespaces/lists/deployments/tool");
      const gone = async () => (await node.api.list("/api/v1/namespaces/lists/pods")).length === 0;
      await waitFor("its pod to go", gone, PATIENCE_MS);
    });

    test("fromSource holds for a process that the container starts, but not for its entry point", async () => {
      await setPolicy("Block", [{ path: MARKED, fromSource: [{ path: LAUNCHER }, { path: "/app" }] }]);
      await eventually(tries).toEqual(["ran", "denied", "ran"]);
    });

    test("an Allow list denies what it leaves out, also by source", async () => {
      const file = { matchDirectories: [{ dir: "/", recursive: true }] };
      await setPolicy(
        "Allow",
        [{ path: "/app" }, { path: LAUNCHER }, { path: MARKED, fromSource: [{ path: LAUNCHER }] }],
        { file },
      );
      await eventually(tries).toEqual(["denied", "ran", "denied"]);
    });
  });

  test("across a restart of the agent the host stays denied, and pods keep their profiles", async () => {
    const pods = await web();
    expect(await runOnHost(node)).toBe("denied");
    await eventually(loadedProfiles).not.toMatch(/preflight|kubearmor-lists/);

    await stopAgent(node);
    expect(enforcerState(await node.object())).toEqual({ enforcer: "apparmor", pending: true });
    const [started, onHost] = [agentPod(node), new Set<string>()];
    do onHost.add(await runOnHost(node));
    while (!(await Promise.race([started, sleep(2000)])));
    expect([...onHost, await runOnHost(node)]).toEqual(["denied", "denied"]);
    expect(await outcomes(pods, MARKED)).toEqual(DENIED);
    expect(await Promise.all(pods.map(profileOf))).toEqual([CONFINED, CONFINED]);
    const [bystander] = await node.pods("shop", "app=needy");
    expect(await profileOf(bystander)).toBe("cri-containerd.apparmor.d (enforce)");
    expect(containerIds(await web())).toEqual(containerIds(pods));
  });

  test("after destroy, nothing is denied, and its pods still run and can still be stopped", async () => {
    const pods = await web();
    await succeeds(stack.destroy());
    expect(containerIds(await web())).toEqual(containerIds(pods));
    expect([...(await outcomes(pods, MARKED)), await runOnHost(node)]).toEqual(["ran", "ran", "ran"]);
    expect(await loadedProfiles()).not.toMatch(/kubearmor-(?!shop_web_app)/);
    await node.remove(pods[0]);
  });
});
