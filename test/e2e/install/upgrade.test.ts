import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { releaseOf } from "../../../sdk/model/agent-rollout.ts";
import { podKey } from "../../../sdk/model/enforcer.ts";
import { isConfined, isReady, podPath, startSandbox, waitFor, workloadOf } from "../../sandbox/index.ts";
import { kubeArmorProfiles } from "../../sandbox/pods.ts";
import { receiptOn } from "../../sandbox/sidecar.ts";
import { FULL } from "../../support/long.ts";
import { createStack } from "../../support/pulumi.ts";
import { buildRelease, lacksHistory, RELEASES } from "../../support/release.ts";
import { story } from "../../support/story.ts";
import { barePod, deployment } from "../../support/workloads.ts";
import { blockApt, mayRun } from "./blocking.ts";
import { AGENTS, exactProgram, fails, podUids, program, succeeds, WEBHOOK } from "./support.ts";

const ARGS = { injection: { exempt: ["shop/spared"] }, restart: { namespaces: ["shop"], soak: "1s" } };
const MISSING_IMAGE = "mirror.example/node:24.0.0";

/** A stack that a release left with a halted run, one workload exempted by its rollback and one by the program. */
function releasedStack(release: keyof typeof RELEASES, kubernetes: string, args = {}) {
  const it: any = {};
  const controllers = () => it.sandbox.pods("kubearmor", "kubearmor-controller");
  it.commands = () =>
    controllers()
      .filter(isReady)
      .map((pod) => pod.spec.containers[0].command[0]);

  it.kept = async () => {
    const { metadata, webhooks } = await it.sandbox.api.get(WEBHOOK);
    const secrets = await it.sandbox.api.list(
      "/api/v1/namespaces/kubearmor/secrets?fieldSelector=type=kubernetes.io/tls",
    );
    return {
      pods: await podUids(it.sandbox, "shop"),
      registration: metadata.uid,
      exempt: metadata.annotations["pulumi-kubearmor/rolled-back"],
      caBundle: webhooks[0].clientConfig.caBundle,
      certificates: secrets
        .filter(({ metadata }) => metadata.name.includes("webhook"))
        .map(({ data }) => data["tls.crt"]),
    };
  };

  /** Creates pod after pod while `command` runs. None may be refused its node, and each must start. */
  it.whileCreatingPods = async (command: Promise<string>) => {
    let running = true;
    const ended = command.finally(() => (running = false));
    ended.catch(() => undefined);
    const pods = [];
    while (running) {
      const [{ metadata }] = await it.sandbox.apply(barePod(`new-${pods.length}`), "arrivals");
      const pod = await waitFor(`${metadata.name} to start`, () =>
        it.sandbox.pods("arrivals").find((each) => each.metadata.uid === metadata.uid && isReady(each)),
      );
      pods.push(pod);
      await it.sandbox.api.delete(podPath(pod));
      await new Promise((resolve) => setTimeout(resolve, 500));
    }
    const events = await it.sandbox.api.list("/api/v1/namespaces/arrivals/events");
    expect(events.filter(({ reason }) => reason === "FailedScheduling")).toEqual([]);
    expect(pods.length).toBeGreaterThan(1);
    return ended;
  };

  it.expectUpgraded = async (output: string) => {
    const { sandbox } = it;
    expect(output).toMatch(/halted/);
    expect(it.commands()).toEqual(["node", "node"]);
    expect(await it.kept()).toEqual(it.before);

    for (const name of ["fragile", "spared"]) await sandbox.api.delete(podPath(sandbox.pods("shop", name)[0]));
    await sandbox.deploy("shop", deployment("newcomer"));
    expect(sandbox.pods("shop", "fragile").map(isConfined)).toEqual([false]);
    expect(sandbox.pods("shop", "spared").map(isConfined)).toEqual([false]);
    expect(sandbox.pods("shop", "newcomer").map(isConfined)).toEqual([true, true]);
    await sandbox.deploy("openshift-dns", barePod("theirs"));
    expect(sandbox.pods("openshift-dns").map(isConfined)).toEqual([false]);
  };

  beforeAll(async () => {
    const [folder, sandbox] = await Promise.all([
      buildRelease(RELEASES[release]),
      startSandbox({ nodes: 2, version: kubernetes }),
    ]);
    it.sandbox = sandbox;
    await sandbox.deploy(
      "shop",
      ["fragile", "spared"].map((name) => deployment(name, { replicas: 1 })),
    );
    sandbox.behave((pod) => isConfined(pod) && workloadOf(pod).name === "fragile" && { crashAfterMs: 0 });
    sandbox.behave((pod) => pod.spec.containers[0].image === MISSING_IMAGE && { imagePullMs: Infinity });
    it.stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: exactProgram({ ...ARGS, ...args }) });
    it.stack.usePackage(folder);
    expect(await fails(it.stack.up())).toMatch(/halted/);
    await sandbox.settled("shop");
    it.before = await it.kept();
    expect(it.before.exempt).toContain("fragile");
    it.stack.usePackage(ROOT);
    it.stack.setProgram(program({ ...ARGS, ...args }));
  });
  afterAll(() => it.sandbox?.stop());
  return it;
}

describe.skipIf(lacksHistory)("a stack of 0.2.0", () => {
  const it = releasedStack("0.2.0", "1.37");
  const test = story();
  const capable = () => it.sandbox.pods("tools", "capable")[0];
  const mayMount = (pod: any) =>
    /^\s*mount,/m.test(it.sandbox.nodes.get(pod.spec.nodeName).kernel.textOf(kubeArmorProfiles(pod)[0]));

  test("is upgraded by one update that restarts no workload, while new pods keep starting", async () => {
    const securityContext = { capabilities: { add: ["NET_BIND_SERVICE"] } };
    const pod = { nodeSelector: { "kubernetes.io/hostname": "node-1" } };
    await it.sandbox.deploy("tools", deployment("capable", { replicas: 1, pod, container: { securityContext } }));
    await blockApt(it.sandbox, capable());
    expect(mayMount(capable())).toBe(true);

    const strategies = new Set();
    const unsubscribe = it.sandbox.mirrors.daemonSets.subscribe(({ metadata, spec }) => {
      if (metadata.name === "kubearmor" && releaseOf(spec.template)) strategies.add(spec.updateStrategy.type);
    });
    const output = await it.whileCreatingPods(succeeds(it.stack.up())).finally(unsubscribe);
    expect(output).toContain("one last time on the AppArmor nodes (node-1 and node-2)");
    expect(output).toContain("the loose profile of a privileged container: tools/capable.");
    await it.expectUpgraded(output);

    // The new template never stood under the old strategy, so only the stages replaced an agent.
    expect([...strategies]).toEqual(["OnDelete"]);
    expect(output).toMatch(/canary/);
    const release = releaseOf((await it.sandbox.api.get(AGENTS)).spec.template);
    expect(it.sandbox.pods("kubearmor", "kubearmor").map(releaseOf)).toEqual([release, release]);
    if (FULL) await succeeds(it.stack.preview("--refresh", "--expect-no-changes"));
  });

  test("a pod with an added capability has its rules back, and keeps its loose profile until it is replaced", async () => {
    const { sandbox } = it;
    const loose = () => receiptOn(sandbox, "node-1")!.loose;
    const old = capable();
    expect([mayRun(sandbox, old), mayMount(old), loose()]).toEqual([false, true, [podKey(old.metadata.uid)]]);

    await sandbox.api.delete(podPath(old));
    await waitFor(
      "its successor",
      () => capable()?.metadata.uid !== old.metadata.uid && capable() && isReady(capable()),
    );
    expect([mayRun(sandbox, capable()), mayMount(capable())]).toEqual([false, false]);
    await waitFor("the receipt to name no loose pod", () => loose().length === 0);
  });
});

describe.runIf(FULL && !lacksHistory)("a stack of 0.2.0 that kept upstream's controller for its mirror", () => {
  const mirror = { registry: "mirror.example/kubearmor" };
  const it = releasedStack("0.2.0", "1.34", mirror);

  test("fails its preview with the step to take, and then moves to our controller", async () => {
    expect(it.commands()).toEqual(["/manager", "/manager"]);
    expect(await fails(it.stack.preview())).toMatch(/images\.node: registry is set.*Mirror docker\.io\/library\/node/);
    it.stack.setProgram(program({ ...ARGS, ...mirror, images: { node: "mirror.example/node:24" } }));
    await it.expectUpgraded(await it.whileCreatingPods(succeeds(it.stack.up())));
  });
});

describe.skipIf(lacksHistory)("a stack of 0.1.0", () => {
  const it = releasedStack("0.1.0", "1.34");
  const test = story();

  test("keeps its old controller if the new image cannot be pulled, and is told which argument to set", async () => {
    it.stack.setProgram(program({ ...ARGS, images: { node: MISSING_IMAGE }, readyTimeout: "30s" }));
    const output = await it.whileCreatingPods(fails(it.stack.up()));
    expect(output).toMatch(/cannot be pulled \(mirror.example\/node:24.0.0.*Set images\.node/);
    expect(it.commands()).toEqual(["/manager", "/manager"]);
    await it.sandbox.deploy("meanwhile", barePod("new"));
    expect(it.sandbox.pods("meanwhile").map(isConfined)).toEqual([true]);
  });

  test("that a newer API server has stopped from scheduling is repaired by one update", async () => {
    const { sandbox } = it;
    await sandbox.restartApiServer("1.37");
    await waitFor("the webhook to be called", async () => {
      const pod = barePod("probe", { pod: { nodeName: "node-1" } });
      return isConfined(await sandbox.api.post("/api/v1/namespaces/shop/pods?dryRun=All", pod));
    });
    await sandbox.apply(barePod("stuck"), "wedged");
    await waitFor("the Binding to be refused", () =>
      /may not add AppArmor/.test(JSON.stringify(sandbox.pods("wedged"))),
    );

    it.stack.setProgram(program(ARGS));
    const output = await succeeds(it.stack.up());
    await sandbox.settled("wedged");
    expect(output).toContain("switched off until this update has proved it");
    await it.expectUpgraded(output);
  });
});

describe.runIf(FULL && !lacksHistory)("a stack of 0.1.0, on the Kubernetes that it was made for", () => {
  const it = releasedStack("0.1.0", "1.34");

  test("is upgraded in place, while new pods keep starting", async () => {
    const output = await it.whileCreatingPods(succeeds(it.stack.up()));
    expect(output).not.toContain("switched off");
    await it.expectUpgraded(output);
    await succeeds(it.stack.preview("--refresh", "--expect-no-changes"));
  });
});
