import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { type RolloutInput, rolloutSettings } from "../../../sdk/model/security-policy/rollout.ts";
import { cleanUpRollout } from "../../../sdk/policies/rollout/cleanup.ts";
import { rollOutPolicies } from "../../../sdk/policies/rollout/entry.ts";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { waitFor } from "../../sandbox/index.ts";
import { runCommand } from "../../support/command.ts";
import { FULL } from "../../support/long.ts";
import { deployment } from "../../support/workloads.ts";
import { clusterPolicy, NO_APT, podPolicy } from "../../unit/policies/fixtures.ts";
import { GROUP, keepDoing, leftovers, on, type Scene, startScene } from "./scene.ts";

let scene: Scene;
const APT = { run: "/usr/bin/apt", args: "install --token hunter2" };
const pod = (namespace: string, name = "web") => scene.sandbox.pods(namespace, name)[0];
const inNamespaces = (...values: string[]) => ({
  selector: { matchExpressions: [{ key: "namespace", operator: "In", values }] },
});

beforeAll(async () => {
  scene = await startScene();
  const ownProfile = { securityContext: { appArmorProfile: { type: "RuntimeDefault" } } };
  await Promise.all([
    scene.sandbox.deploy("shop", [deployment("web", on("aa")), deployment("api", on("bpf"))]),
    scene.sandbox.deploy("dev", [deployment("web", { replicas: 1, ...on("bpf") })]),
    scene.sandbox.deploy("old", [deployment("web", { replicas: 1, ...on("aa"), container: ownProfile })]),
  ]);
});
afterAll(() => scene?.stop());

afterEach(async () => {
  const { kubeconfig, api } = scene.sandbox;
  await withCluster({ kubeconfig }, (cluster) => cleanUpRollout(cluster, "policy/p", "kube-system"));
  expect(await leftovers(scene)).toEqual([]);
  await api.request("DELETE", `${GROUP}/kubearmorclusterpolicies`);
  await api.request("DELETE", `${GROUP}/namespaces/shop/kubearmorpolicies`);
  await scene.sandbox.settled("shop");
});

/** `outcome` is "passed", or the message of the failure. */
function start(policy: any, settings: RolloutInput = {}, onMessage?: (message: string) => unknown) {
  const rollout = rolloutSettings.parse({ trial: "1s", bake: "200ms", ...settings });
  const messages: string[] = [];
  const say = (message: string) => void (messages.push(message), onMessage?.(message));
  const request = { name: "policy/p", policies: [policy], rollout, say };
  const outcome = rollOutPolicies({ kubeconfig: scene.sandbox.kubeconfig }, request).then(
    (ended) => (ended.state === "complete" ? "passed" : ended.message),
    (error: Error) => error.message,
  );
  const said = (pattern: RegExp) =>
    waitFor(
      () => `${pattern} in ${messages}`,
      () => messages.some((each) => pattern.test(each)),
    );
  return { outcome, messages, said };
}

describe("a trial", () => {
  test("that is clean is promoted, from the smallest namespace on", async () => {
    const { outcome, messages } = start(clusterPolicy({ ...NO_APT, ...inNamespaces("shop", "dev") }));
    expect(await outcome).toBe("passed");
    expect(messages.filter((message) => /^(The trial|Stage)/.test(message))).toEqual([
      "The trial hears 3 workloads on 2 nodes, and listens for 1s.",
      "The trial is clean.",
      "Stage canary: enforcing in dev.",
      "Stage half: enforcing in shop.",
    ]);
    expect(await Promise.all([pod("shop"), pod("dev")].map((each) => scene.monitor.act(each, APT)))).toEqual([
      false,
      false,
    ]);
  });

  test("with a hit blocks nothing, keeps the old policy, and gives an entry that goes on", async () => {
    const CURL = { run: "/usr/bin/curl" };
    const both = { process: { matchPaths: [{ path: CURL.run }, { path: APT.run }] } };
    await scene.sandbox.apply([
      podPolicy({ process: { matchPaths: [{ path: CURL.run }] } }),
      // The agent names only the first policy that matches, which is not the trial's.
      podPolicy({ ...NO_APT, action: "Audit" }, "shop", "a-earlier"),
    ]);
    const [stopApt, stopCurl] = [APT, CURL].map((act) => keepDoing(scene, pod("shop"), act));
    const failure = await start(podPolicy(both)).outcome;
    expect(new Set(await stopApt!())).toEqual(new Set([true]));
    expect(failure).toMatch(
      /shop\/Deployment\/web +\/main +\/usr\/bin\/apt +\d+\n.*narrow or remove process.matchPaths\[1\] of p/,
    );
    expect(failure).not.toMatch(/hunter2|curl/);
    expect(await leftovers(scene)).toEqual([expect.stringMatching(/^restart-policy-p-/)]);

    const entry = { workload: "shop/Deployment/web", program: "/main", resource: APT.run };
    expect(failure).toContain(`{ workload: "${entry.workload}", program: "/main", resource: "${APT.run}" }`);
    onTestFinished(keepDoing(scene, pod("shop"), APT) as never);
    expect(await start(podPolicy(both), { accept: [entry] }).outcome).toBe("passed");
    expect(new Set(await stopCurl!())).toEqual(new Set([false]));
  });

  test("turns on the visibility that a file rule needs, and puts it back", async () => {
    const stop = keepDoing(scene, pod("shop", "api"), { read: "/etc/secret" });
    const failure = await start(podPolicy({ file: { matchDirectories: [{ dir: "/etc/" }] } })).outcome;
    await stop();
    expect(failure).toMatch(/shop\/Deployment\/api +\/main +\/etc\/secret/);
    expect((await scene.sandbox.api.get("/api/v1/namespaces/shop")).metadata.annotations).toBeUndefined();
  });

  test.runIf(FULL)("goes on after an agent was lost, and names a pod that is not protected", async () => {
    const { outcome, said, messages } = start(clusterPolicy({ ...NO_APT, ...inNamespaces("old", "dev") }), {
      trial: "2s",
    });
    await said(/The trial hears/);
    scene.feeds.cut("bpf")();
    expect(await outcome).toBe("passed");
    expect(messages.join()).toContain("old/Deployment/web: It is not protected");
  });

  test.runIf(FULL)("hears what a narrower Allow list would leave out", async () => {
    const posture = (value: string | null) =>
      scene.sandbox.api.patch("/api/v1/namespaces/shop", {
        metadata: { annotations: { "kubearmor-file-posture": value } },
      });
    const allowing = (...paths: string[]) =>
      podPolicy({
        selector: { matchLabels: { app: "api" } },
        process: { matchPaths: paths.map((path) => ({ path })) },
        action: "Allow",
      });
    await posture("block");
    const stop = keepDoing(scene, pod("shop", "api"), APT);
    expect(await start(allowing("/main")).outcome).toMatch(/\/usr\/bin\/apt.*add an Allow rule/s);
    await withCluster({ kubeconfig: scene.sandbox.kubeconfig }, (cluster) =>
      cleanUpRollout(cluster, "policy/p", "kube-system"),
    );
    await scene.sandbox.apply([allowing("/main", APT.run)]);
    expect(await start(allowing("/main")).outcome).toMatch(/\/usr\/bin\/apt.*add an Allow rule/s);
    expect(await stop()).not.toContain(false);
    await posture(null);
  });
});

describe("stages", () => {
  const CURL = { run: "/usr/bin/curl" };
  const before = clusterPolicy({ process: { matchPaths: [{ path: CURL.run }] }, ...inNamespaces("shop", "dev") });
  const after = clusterPolicy({ ...NO_APT, ...inNamespaces("shop", "dev") });
  const permitted = (namespace: string) =>
    Promise.all([CURL, APT].map((act) => scene.monitor.act(pod(namespace), act)));
  const command = (...args: string[]) => runCommand(...args, "--kubeconfig", scene.sandbox.kubeconfig, "--run", "p");

  test("can be paused, with the new policy in the stages that are done and the old one elsewhere", async () => {
    await scene.sandbox.apply([before]);
    const { outcome, said } = start(after, { trial: "0s", bake: "1h" });
    await said(/^Baking/);
    expect((await command("pause")).code).toBe(0);
    expect(await outcome).toMatch(/^The rollout is paused/);
    expect([await permitted("dev"), await permitted("shop")]).toEqual([
      [true, false],
      [false, true],
    ]);

    await command("resume");
    const resumed = start(after, { trial: "0s" });
    expect(await resumed.outcome).toBe("passed");
    expect(resumed.messages.filter((message) => message.startsWith("Stage"))).toEqual([
      "Stage half: enforcing in shop.",
    ]);
    expect(await permitted("shop")).toEqual([true, false]);
  });

  test("are reverted by a denial that the agent reports, and then hold", async () => {
    await scene.sandbox.apply([before]);
    const settings = {
      trial: "0s",
      stages: [
        { name: "dev", namespaces: ["dev"] },
        { name: "shop", bake: "1h" },
      ],
    };
    const victim = pod("shop");
    const { outcome, said } = start(after, settings);
    await said(/^Baking for (1h|59m|60m)/);
    expect(await scene.monitor.act(victim, APT)).toBe(false);

    expect(await outcome).toContain(
      "failed in stage shop. shop/Deployment/web was denied running /usr/bin/apt (by /main) on node aa.",
    );
    expect((await scene.sandbox.api.get(`${GROUP}/kubearmorclusterpolicies/p`)).spec).toEqual(before.spec);
    expect([await permitted("dev"), await permitted("shop")]).toEqual([
      [false, true],
      [false, true],
    ]);
    expect(JSON.stringify(await scene.sandbox.api.list("/api/v1/namespaces/kube-system/configmaps"))).not.toContain(
      "hunter2",
    );

    const again = start(after, settings);
    expect([await again.outcome, again.messages]).toEqual([await outcome, []]);
  });

  test("of a network policy leave the old one as its owner can apply it again", async () => {
    const path = `${GROUP}/kubearmornetworkpolicies`;
    const rules = {
      nodeSelector: { matchLabels: { "kubernetes.io/os": "linux" } },
      egress: [{ ports: [{ port: "25" }] }],
    };
    const policy = (action: string) => ({
      apiVersion: "security.kubearmor.com/v1",
      kind: "KubeArmorNetworkPolicy",
      metadata: { name: "p" },
      spec: { ...rules, action },
    });
    const { api, kubeconfig } = scene.sandbox;
    onTestFinished(async () => void (await api.request("DELETE", path)));
    await scene.sandbox.apply([policy("Audit")]);
    expect(await start(policy("Block"), { trial: "200ms", through: "canary" }).outcome).toMatch(
      /^The rollout is paused/,
    );
    const hosts = (await api.list(path)).map(({ spec }) => [
      spec.action,
      spec.nodeSelector.matchLabels["kubernetes.io/hostname"],
    ]);
    expect(hosts).toEqual([
      ["Audit", expect.stringMatching(/^(aa|bpf)$/)],
      ["Block", hosts[0][1] === "aa" ? "bpf" : "aa"],
    ]);

    expect(await start(policy("Block"), { trial: "200ms" }).outcome).toBe("passed");
    await scene.sandbox.apply([policy("Block")]);
    await withCluster({ kubeconfig }, (cluster) => cleanUpRollout(cluster, "policy/p", "kube-system"));
    expect((await api.list(path)).map(({ spec }) => spec)).toEqual([policy("Block").spec]);
  });
});
