import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../../sdk/cluster/index.ts";
import { feedsOf, type KernelAudit } from "../../sdk/kubearmor/feeds/listener.ts";
import type { FeedName } from "../../sdk/kubearmor/feeds/protocol.ts";
import { nodeSource } from "../../sdk/kubearmor/feeds/sources.ts";
import type { Alert, Missed } from "../../sdk/model/alert.ts";
import type { Stack } from "../support/pulumi.ts";
import { application, DEBIAN_IMAGES, lacksAgent, LAUNCHER, MARKED, NODE_NAME, OTHER } from "./harness/index.ts";
import { type RealNode, startNode, tryToRead, tryToRun, tryToWrite } from "./harness/index.ts";
import { applyPolicy, deployConfined, eventually, INSTALL, succeeds } from "./scenario.ts";

const PROGRAM = `import { HardeningBaseline, KubeArmor } from "pulumi-kubearmor";
const armor = new KubeArmor("armor", ${JSON.stringify({ ...INSTALL, hostPolicies: false, verify: "off" })});
new HardeningBaseline("baseline", {}, { dependsOn: armor.crds });`;

const OPENS = 3000;
const ROUND_MS = 10_000;
const OPEN_LOOP = `i=0; while [ $i -lt ${OPENS} ]; do : </etc/debian_version; i=$((i+1)); done; printf ran`;

/** Each container runs something once, as its first act. The second's is a script. */
const PAIR = application("pair", {
  replicas: 1,
  container: { image: DEBIAN_IMAGES.app, command: ["sh", "-c", "sort </proc/version; exec /app"] },
});
PAIR.spec.template.spec.containers.push({
  name: "second",
  image: DEBIAN_IMAGES.app,
  command: [
    "sh",
    "-c",
    "printf '#!/bin/sh\\nuname\\n' >/opt/s.sh; chmod +x /opt/s.sh; /opt/s.sh; exec /app -port 8081",
  ],
  readinessProbe: { exec: { command: ["sh", "-c", "sleep 1; true"] }, periodSeconds: 30, timeoutSeconds: 60 },
});

describe.skipIf(lacksAgent)("what is heard on AppArmor", () => {
  let node: RealNode;
  let stack: Stack;
  let web: any;

  const visibility = async () =>
    (await node.api.get("/api/v1/namespaces/shop")).metadata.annotations?.["kubearmor-visibility"];
  const annotate = (annotations: object) => node.api.patch("/api/v1/namespaces/shop", { metadata: { annotations } });

  beforeAll(async () => {
    node = await startNode("apparmor", { debianImages: true });
    stack = await node.stack({ program: PROGRAM });
    await succeeds(stack.up());
    await deployConfined(node, "shop", [application("web", { replicas: 1 })]);
    [web] = await node.pods("shop", "app=web");
  });
  afterAll(() => node?.stop());

  /** Until the test ends. */
  async function listen(feed: FeedName, audit?: KernelAudit) {
    const heard = { alerts: [] as Alert[], missed: [] as Missed[] };
    const connection = { kubeconfig: node.kubeconfig };
    const cluster = await connect(connection);
    const open = feedsOf(cluster, connection);
    const feeds = await open({ onAlert: (it) => heard.alerts.push(it), onMissed: (it) => heard.missed.push(it) });
    onTestFinished(() => (feeds.close(), cluster.close()));
    expect(await feeds.listen(nodeSource(NODE_NAME), [feed], audit)).toBeUndefined();
    return heard;
  }

  test("each of the default baseline's four file policies raises an alert, in a namespace that came later", async () => {
    const { alerts } = await listen("alerts");
    const attempt = async () => {
      await tryToRead(web, "/var/run/secrets/kubernetes.io/serviceaccount/token");
      for (const file of ["/usr/bin/backdoor", "/etc/ssl/certs/ca.pem", "/etc/shadow"]) await tryToWrite(web, file);
      return [...new Set(alerts.map(({ policy }) => policy))].sort();
    };
    const names = ["accounts", "service-account-token", "system-binaries", "trusted-certificates"];
    await eventually(attempt).toEqual(names.map((name) => `baseline-${name}`));
  });

  test("the kernel's feed has a start-up program, a file in /proc, and a second container's script", async () => {
    const spec = {
      selector: { matchLabels: { app: "pair" } },
      file: { matchPaths: [{ path: "/proc/version" }] },
      action: "Audit",
    };
    await applyPolicy(node, { metadata: { name: "proc", namespace: "shop" }, spec });
    const everything = [{ namespace: "shop", labels: { app: "pair" }, kinds: ["process" as const] }];
    const { alerts, missed } = await listen("kernel", { policies: ["proc"], everything });
    await deployConfined(node, "shop", [PAIR]);
    const [pair] = await node.pods("shop", "app=pair");
    await node.exec(pair, "sh", "-c", "timeout 2 tail -f /dev/null; true");
    const lines = () => alerts.map(({ container, target, kernel }) => `${container} ${target} ${kernel!.origin}`);
    const wanted = [
      /^app \/usr\/bin\/sort /,
      /^app \/proc\/version /,
      /^app \/app main/,
      /^app \/usr\/bin\/timeout exec/,
      /^second \/opt\/s.sh /,
      /^second \/usr\/bin\/uname /,
      /^second \/usr\/bin\/sleep spec/,
    ];
    await eventually(lines).toEqual(expect.arrayContaining(wanted.map((line) => expect.stringMatching(line))));
    expect([missed, new Set(alerts.map(({ pod }) => pod))]).toEqual([[], new Set([pair.metadata.name])]);
  });

  test("an Allow list with a source holds while every program is heard, and the baseline's rules with them", async () => {
    const spec = {
      selector: { matchLabels: { app: "web" } },
      process: { matchPaths: [{ path: LAUNCHER }, { path: OTHER, fromSource: [{ path: LAUNCHER }] }] },
      file: { matchDirectories: [{ dir: "/", recursive: true }] },
      action: "Allow",
    };
    await annotate({ "kubearmor-file-posture": "block" });
    await applyPolicy(node, { metadata: { name: "list", namespace: "shop" }, spec });
    const outcomes = async () => [await tryToRun(web, MARKED), await tryToRun(web, LAUNCHER, OTHER)];
    await eventually(outcomes).toEqual(["denied", "ran"]);
    const { alerts, missed } = await listen("kernel", { everything: [{ namespace: "shop", kinds: ["process"] }] });
    expect([await outcomes(), await tryToWrite(web, "/etc/shadow")]).toEqual([["denied", "ran"], "written"]);
    await eventually(() => alerts.map(({ target, action }) => `${action} ${target}`)).toEqual(
      expect.arrayContaining([`Block ${MARKED}`, `Audit ${LAUNCHER}`, `Audit ${OTHER}`, "Audit /etc/shadow"]),
    );
    expect(missed).toEqual([]);
  });

  /** What a burst of opens takes, and what `program` uses meanwhile and afterwards, in milliseconds. */
  async function burst(pod: any, program: string) {
    const stat = `awk '{ print $14 + $15 }' /proc/$(pgrep --oldest --full '^${program}')/stat`;
    const [before, start] = [Number(await node.vm.sh(stat)), performance.now()];
    expect(await tryToRun(pod, "/bin/sh", "-c", OPEN_LOOP)).toBe("ran");
    const took = Math.round(performance.now() - start);
    // Each lasts equally long, so that it has the reader's backlog and the same idle time.
    await sleep(Math.max(ROUND_MS - took, 0));
    return { took, used: 10 * (Number(await node.vm.sh(stat)) - before) };
  }

  async function debianPod() {
    await deployConfined(node, "shop", [application("loop", { replicas: 1, container: { image: DEBIAN_IMAGES.app } })]);
    return (await node.pods("shop", "app=loop"))[0];
  }

  test("file visibility costs the agent processor time for each open", async () => {
    const [pod, rounds] = [await debianPod(), [] as { visibility: string; took: number; used: number }[]];
    const [off, on] = ["process,network", "process,network,file"] as const;
    for (const visibility of Array.from({ length: 5 }, () => [off, on]).flat()) {
      await annotate({ "kubearmor-visibility": visibility });
      await sleep(ROUND_MS / 5);
      rounds.push({ visibility, ...(await burst(pod, "/KubeArmor/kubearmor")) });
    }
    console.table(rounds);
    const least = (wanted: string) => Math.min(...rounds.flatMap((it) => (it.visibility === wanted ? it.used : [])));
    expect(least(on)).toBeGreaterThan(least(off));
  });

  test("the kernel's feed counts each open of a burst, or tells that it has not", async () => {
    const pod = await debianPod();
    const everything = [{ namespace: "shop", labels: { app: "loop" }, kinds: ["file" as const] }];
    const { alerts, missed } = await listen("kernel", { policies: [], everything });
    const cost = await burst(pod, "python3 /scripts/labeller");
    const count = () =>
      alerts.reduce((sum, { target, kernel }) => sum + (target === "/etc/debian_version" ? kernel!.count : 0), 0);
    await eventually(() => count() === OPENS || missed.some(({ reason }) => reason === "lost")).toBe(true);
    console.table([{ ...cost, heard: count(), losses: missed.length }]);
  });

  test("no audit rule outlasts its listener, and destroy leaves no visibility, although an Audit rule stays", async () => {
    await eventually(() => node.vm.sh(`cat /etc/apparmor.d/kubearmor-* | grep -c 'audit "' || true`)).toBe("0\n");
    await annotate({ "kubearmor-visibility": null });
    await eventually(visibility).toBe("file,network,process,auto");
    await succeeds(stack.destroy());
    expect(await visibility()).toBeUndefined();
  });
});
