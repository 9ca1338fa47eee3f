import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import type { Alert } from "../../sdk/model/alert.ts";
import { streamAlerts } from "../../sdk/kubearmor/feeds/watch.ts";
import { BASELINE_NAMES, type BaselineName } from "../../sdk/policies/baseline.ts";
import type { Stack } from "../support/pulumi.ts";
import { application, lacksAgent, MARKED, OTHER, startNode, tryToRead, tryToRun, tryToWrite } from "./harness/index.ts";
import { DEBIAN_IMAGES, type RealNode } from "./harness/index.ts";
import { eventually, succeeds } from "./scenario.ts";
import { ACCOUNT, waysThatFail } from "./ways-around.ts";

const ROLLOUT = { trial: "20s", bake: "10s", probe: { timeout: "8m" } };
const WEB = "shop/Deployment/web";
const PLANTED = ["/usr/bin/apt", "/opt/nmap", "/opt/xmrig", "/tmp/dropped", "/etc/ssl/certs/ca.pem", "/etc/shadow"];

/** For each policy of the baseline, something that it names. */
const ATTEMPTS: Record<BaselineName, (pod: any) => Promise<string>> = {
  "package-managers": (pod) => tryToRun(pod, "/usr/bin/apt"),
  "service-account-token": (pod) => tryToRead(pod, "/var/run/secrets/kubernetes.io/serviceaccount/token"),
  "system-binaries": (pod) => tryToWrite(pod, "/usr/bin/backdoor"),
  "trusted-certificates": (pod) => tryToWrite(pod, "/etc/ssl/certs/ca.pem"),
  accounts: (pod) => tryToWrite(pod, "/etc/shadow"),
  "network-scanners": (pod) => tryToRun(pod, "/opt/nmap"),
  "crypto-miners": (pod) => tryToRun(pod, "/opt/xmrig"),
  "temporary-programs": (pod) => tryToRun(pod, "/tmp/dropped"),
};

const program = (component: string, args: object) =>
  `import { ${component} } from "pulumi-kubearmor"; new ${component}("it", ${JSON.stringify(args)});`;

const policy = (action: string, rollout?: object) =>
  program("SecurityPolicy", {
    metadata: { name: "marked", namespace: "shop" },
    spec: { selector: { matchLabels: { app: "web" } }, process: { matchPaths: [{ path: MARKED }] }, action },
    rollout,
  });

describe.skipIf(lacksAgent).each(["apparmor", "bpf"] as const)("policies on %s", (enforcer) => {
  let node: RealNode;
  let stack: Stack;
  let web: any;
  let debian: any;

  /** Keeps trying until the returned function is called, which gives each different outcome. */
  function keepTrying(attempt: () => Promise<string>) {
    const outcomes = new Set<string>();
    let going = true;
    const done = (async () => {
      for (; going; await sleep(2000)) outcomes.add(await attempt());
    })();
    return () => ((going = false), done.then(() => [...outcomes]));
  }

  beforeAll(async () => {
    node = await startNode(enforcer, { debianImages: true });
    await succeeds((await node.stack({ program: program("Agent", { readyTimeout: "20m" }) })).up());
    // What the webhook would add. Doing without it spares the node the controller.
    const confined = (name: string) => {
      const profile = { "container.apparmor.security.beta.kubernetes.io/app": `localhost/kubearmor-shop-${name}-app` };
      return { replicas: 1, annotations: enforcer === "apparmor" ? profile : {} };
    };
    await node.deploy("shop", [
      application("web", confined("web")),
      application("debian", { ...confined("debian"), container: { image: DEBIAN_IMAGES.app } }),
    ]);
    [web] = await node.pods("shop", "app=web");
    [debian] = await node.pods("shop", "app=debian");
    expect(await waysThatFail(node, debian)).toEqual([]);
    for (const file of PLANTED) expect(await tryToWrite(web, file)).toBe("written");
    stack = await node.stack({ program: policy("Audit") });
  });
  afterAll(() => node?.stop());

  /** Collects the alerts of the application until the test ends. */
  function listen(): Alert[] {
    const [alerts, stop] = [[] as Alert[], new AbortController()];
    const options = { kubeconfig: node.kubeconfig, workloads: ["shop/web"], signal: stop.signal };
    const done = streamAlerts({ ...options, onAlert: (alert) => alerts.push(alert) });
    onTestFinished(() => (stop.abort(), done));
    return alerts;
  }

  test("an Audit policy raises an alert, which arrives over TLS", async () => {
    await succeeds(stack.up());
    const alerts = listen();
    await eventually(async () => [await tryToRun(web, MARKED), alerts.at(-1)]).toMatchObject([
      "ran",
      { workload: WEB, policy: "marked", action: "Audit", program: "/app", target: MARKED },
    ]);
  });

  test("an application that uses the binary is reported by the trial, and never denied", async () => {
    const stop = keepTrying(() => tryToRun(web, MARKED));
    stack.setProgram(policy("Block", ROLLOUT));
    const { code, output } = await stack.up();
    expect(await stop()).toEqual(["ran"]);
    expect([code === 0, output]).toEqual([
      false,
      expect.stringMatching(/shop\/Deployment\/web +\S+ +\/usr\/bin\/marked +\d+/),
    ]);
  });

  test("the hit stands though it has stopped; once that is accepted, the kernel denies the binary", async () => {
    expect((await stack.up()).output).toContain("A hit stands");
    stack.setProgram(policy("Block", { ...ROLLOUT, accept: [{ workload: WEB, resource: MARKED }] }));
    expect(await succeeds(stack.up())).toContain("The trial is clean");
    const alerts = listen();
    await eventually(async () => [await tryToRun(web, MARKED), alerts.at(-1)]).toMatchObject([
      "denied",
      { policy: "marked", action: "Block", target: MARKED, result: "Permission denied" },
    ]);
    expect(await tryToRun(web, OTHER)).toBe("ran");
  });

  const attemptAll = async () => {
    const outcomes: Record<string, string> = {};
    for (const name of BASELINE_NAMES) outcomes[name] = await ATTEMPTS[name](web).finally(() => sleep(500));
    return outcomes;
  };

  test("the baseline's trial hears what each of its policies would block", async () => {
    const stop = keepTrying(async () => Object.values(await attemptAll()).join());
    stack.setProgram(program("HardeningBaseline", { action: "Block", rollout: { ...ROLLOUT, trial: "40s" } }));
    const { output } = await stack.up();
    expect(await stop()).toEqual(["ran,read,written,written,written,ran,ran,ran"]);
    for (const resource of [...PLANTED, "/usr/bin/backdoor", "serviceaccount/"])
      expect(output, output).toMatch(new RegExp(`resource: "[^"]*${resource}`));
  });

  test("promoted, each policy of the baseline blocks what it names, and the application carries on", async () => {
    stack.setProgram(program("HardeningBaseline", { action: "Block", rollout: { ...ROLLOUT, accept: [WEB] } }));
    await succeeds(stack.up());
    await eventually(attemptAll).toEqual(Object.fromEntries(BASELINE_NAMES.map((name) => [name, "denied"])));
    const permitted = [tryToRun(web, OTHER), tryToRead(web, "/etc/ssl/certs/ca.pem"), tryToWrite(web, "/tmp/data")];
    expect(await Promise.all(permitted)).toEqual(["ran", "read", "written"]);
  });

  test("the baseline leaves the agent's own pod its token, although a deletion has it enforce in untracked namespaces", async () => {
    const sidecar = "$(pgrep --oldest --full '^python3 /scripts/labeller')";
    const read = `nsenter --target ${sidecar} --mount --pid cat ${ACCOUNT}/namespace`;
    expect(await node.vm.sh(read)).toBe("kubearmor");
  });

  test("the baseline stops copies of a package manager, and only BPF-LSM checks what kubectl exec starts", async () => {
    await eventually(() => waysThatFail(node, debian)).toEqual([
      "a package manager",
      "a copy of it",
      "a hard link to it",
      "it, by the loader",
      "a program in /tmp",
      "the token",
      "the namespace and the CA",
      ...(enforcer === "bpf" ? ["a package manager, by kubectl exec", "a program in /tmp, by kubectl exec"] : []),
    ]);
  });

  test("a rule on running a program misses its copy and the loader; only AppArmor can deny the token alone", async () => {
    const spec = {
      selector: { matchLabels: { app: "debian" } },
      process: { matchPaths: [{ path: "/usr/bin/dpkg" }] },
      file: { matchPatterns: [{ pattern: `${ACCOUNT}/*/token` }] },
    };
    await succeeds(stack.destroy());
    stack.setProgram(
      program("SecurityPolicy", { metadata: { name: "narrow", namespace: "shop" }, spec, rollout: false }),
    );
    await succeeds(stack.up());
    await eventually(() => waysThatFail(node, debian)).toEqual([
      "a package manager",
      ...(enforcer === "bpf" ? ["a package manager, by kubectl exec"] : ["a hard link to it", "the token"]),
    ]);
  });
});
