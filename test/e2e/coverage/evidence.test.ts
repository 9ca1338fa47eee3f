// `verify`, `coverage` and `status` through the life of one install.
import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { verification } from "../../../components/lifecycle/install/verification.ts";
import { KUBERNETES } from "../../../scripts/toolchain/tools.js";
import { coverage, runRestart, verify } from "../../../sdk/index.ts";
import { POOLS_ANNOTATION } from "../../../sdk/kubearmor/injection/path.ts";
import { MIXED_NODES_ANNOTATION } from "../../../sdk/model/installation.ts";
import type { Behaviour } from "../../sandbox/behaviour.ts";
import { isConfined, startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { isVerifyPod } from "../../sandbox/verify-container.ts";
import { ISOLATED, MAIN, runCommand } from "../../support/command.ts";
import { FULL } from "../../support/long.ts";
import { rolesFor } from "../../support/manual.ts";
import { startProcess } from "../../support/processes.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { barePod, deployment } from "../../support/workloads.ts";
import { fails, podUids, policiesIn, program, succeeds, WEBHOOK } from "../install/support.ts";
import { aLocalProfile } from "../../support/profile-name.ts";

const ARGS = {
  excludeNamespaces: ["legacy"],
  untrackedNamespaces: ["quiet"],
  nodePools: [{ name: "batch", nodeSelector: { pool: "batch" }, enforcer: "apparmor" }],
  injection: { exempt: ["shop/exempt"], mixedNodes: "steer" },
};
const on = (node: string, more = {}) => ({
  replicas: 1,
  pod: { nodeSelector: { "kubernetes.io/hostname": node }, ...more },
});

const roles = rolesFor("coverage");
const rulesOf = (name: string) => roles.find(({ metadata }) => metadata.name === name).rules;

let sandbox: Sandbox;
let stack: Stack;

const cli = (...args: string[]) => runCommand(...args, "--kubeconfig", sandbox.kubeconfig);
const cover = () => coverage({ kubeconfig: sandbox.kubeconfig });
const prove = (options = {}) => verify({ kubeconfig: sandbox.kubeconfig, ...options });

const reasons = ({ workloads }: Awaited<ReturnType<typeof coverage>>) =>
  Object.fromEntries(
    workloads.filter(({ inScope }) => inScope).map(({ name, reason }) => [name, reason ?? "protected"]),
  );

const figureIn = ({ stdout }: { stdout: string }) => /Coverage: (\d+ of \d+) /.exec(stdout)?.[1];

async function leftovers(namespace = "default") {
  const kinds = [
    `/apis/batch/v1/namespaces/${namespace}/jobs`,
    `/api/v1/namespaces/${namespace}/pods`,
    policiesIn(namespace),
  ];
  return (await Promise.all(kinds.map((kind) => sandbox.api.list(kind)))).flat().filter(isVerifyPod);
}
const nothingLeft = (namespace?: string) =>
  waitFor("the clean-up", async () => (await leftovers(namespace)).length === 0);

/** Returns its undoing. */
function probesOnAppArmor(behaviour: Behaviour) {
  return sandbox.behave((pod) => isVerifyPod(pod) && pod.spec.nodeName === "apparmor" && behaviour);
}

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: [{ name: "apparmor" }, { name: "bpf", enforcer: "bpf" }], audit: true });
  await Promise.all([
    sandbox.deploy("shop", [deployment("old", { ...on("apparmor"), replicas: 2 }), deployment("on-bpf", on("bpf"))]),
    sandbox.deploy("legacy", [deployment("excluded", on("apparmor"))]),
  ]);
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program(ARGS) });
});
afterAll(() => sandbox?.stop());

const test = story();

describe("verify", () => {
  test("an install proves each enforcer by default, gets past one failure, and leaves nothing behind", async ({
    afterStep,
  }) => {
    let first: string | undefined;
    const isFirst = (pod) => pod.spec.nodeName === "apparmor" && pod.metadata.uid === (first ??= pod.metadata.uid);
    afterStep(sandbox.behave((pod) => isVerifyPod(pod) && isFirst(pod) && { losesProfile: true }));
    const output = await succeeds(stack.up());
    expect(output).toMatch(/A second proof passed on apparmor\. The first had failed: .*lost it/);
    expect(output).toMatch(/passed on apparmor \(AppArmor/);
    expect(output).toMatch(/passed on bpf \(BPF-LSM/);
    await nothingLeft();
  });

  test("the command passes with the manual's role, in a restricted namespace, on the agent's image", async ({
    afterStep,
  }) => {
    const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
    await sandbox.deploy("strict", []);
    await sandbox.api.patch("/api/v1/namespaces/strict", { metadata: { labels } });
    const images = new Set();
    afterStep(sandbox.behave((pod) => void (isVerifyPod(pod) && images.add(pod.spec.containers[0].image))));
    const { kubeconfig } = await sandbox.user("verifier", rulesOf("kubearmor-verify"));
    const { code, stdout } = await runCommand("verify", "--json", "--namespace", "strict", "--kubeconfig", kubeconfig);
    expect([code, JSON.parse(stdout)]).toMatchObject([0, { outcome: "passed", namespace: "strict", notes: [] }]);
    expect([...images]).toEqual([sandbox.pods("kubearmor", "kubearmor")[0].spec.containers[0].image]);
    await nothingLeft("strict");
  });

  for (const namespace of ["legacy", "quiet", "kube-system", "missing"]) {
    test(`it refuses the namespace ${namespace}`, async () => {
      await sandbox.deploy("quiet", []);
      await expect(prove({ namespace })).rejects.toThrow("nothing can be proved there");
    });
  }

  test("without the right to create, it gives up and says what is missing", async () => {
    const { kubeconfig } = await sandbox.user("onlooker", [{ apiGroups: ["*"], resources: ["*"], verbs: ["list"] }]);
    const { code, stdout } = await runCommand("verify", "--kubeconfig", kubeconfig);
    expect(code).toBe(3);
    expect(stdout).toMatch(/could not be proved.*cannot create resource "pods"/s);
  });

  test("an image that cannot be had proves nothing, and holds no restart", async ({ afterStep }) => {
    afterStep(probesOnAppArmor({ imagePullMs: Infinity }));
    const { outcome, proofs } = await prove();
    expect([outcome, ...proofs.map((proof) => proof.outcome)]).toEqual(["unproven", "unproven", "passed"]);
    expect((await cover()).newPods.confined).toBe(true);

    const warnings = [];
    const context: any = { log: { status() {}, warn: (text) => warnings.push(text) } };
    const inputs = { connection: { kubeconfig: sandbox.kubeconfig }, revision: "1", readyTimeout: "2m" };
    expect(await verification.create({ ...inputs, mode: "warn" }, context)).toEqual({ outcome: "unproven" });
    expect(warnings).toEqual([expect.stringContaining("could not be proved")]);
    await expect(verification.create({ ...inputs, mode: "require" }, context)).rejects.toThrow('verify is "require"');
    await nothingLeft();
  });

  test.runIf(FULL)("a pod that will not stop fails it", async () => {
    const mend = probesOnAppArmor({ stopMs: Infinity });
    const [proof] = (await prove({ timeout: "10s" })).proofs;
    expect(proof).toMatchObject({ outcome: "failed", detail: expect.stringContaining("takes no signal") });
    const stuck = (await leftovers()).find(({ spec }) => spec.nodeName === "apparmor");
    sandbox.kubelets.change(stuck, { stopMs: 0 });
    mend();
    expect((await prove()).outcome).toBe("passed");
    await nothingLeft();
  });

  test.runIf(FULL)("when it is killed, the cluster removes its Jobs, pods and policies", async ({ afterStep }) => {
    afterStep(sandbox.behave((pod) => isVerifyPod(pod) && { neverReady: true }));
    const args = [MAIN, "verify", "--timeout", "5s", "--kubeconfig", sandbox.kubeconfig];
    const running = startProcess(process.execPath, args, { env: ISOLATED });
    await waitFor("two of each", async () => (await leftovers()).length === 6);
    await running.kill();
    await expect.poll(() => leftovers(), { timeout: 240_000, interval: 1000 }).toEqual([]);
  });

  test("a lost profile fails it, and the failure stands until it passes", async () => {
    const mend = probesOnAppArmor({ losesProfile: true });
    const { code, stdout } = await cli("verify");
    expect(code).toBe(1);
    expect(stdout).toMatch(/failed on apparmor .*lost it: the kernel calls it "unconfined"/);
    expect((await cover()).newPods).toMatchObject({ confined: false, detail: expect.stringContaining("lost it") });

    expect(await fails(stack.up())).toMatch(/failed on apparmor [^]*second proof failed too[^]*update stops here/);

    if (FULL) {
      const fleet = await podUids(sandbox, "shop");
      const restart = { kubeconfig: sandbox.kubeconfig, namespaces: ["shop"], until: { confined: true } };
      await expect(runRestart({ ...restart, injector: { kubearmor: { webhook: "kubearmor" } } })).rejects.toThrow(
        /nothing was restarted: the proof that a policy blocks has failed/,
      );
      expect(await podUids(sandbox, "shop")).toEqual(fleet);
      // Or `status` would go by this run's scope from here on.
      await sandbox.api.delete("/api/v1/namespaces/kube-system/configmaps?labelSelector=pulumi-kubearmor/run-record");

      await stack.setProgram(program({ ...ARGS, verify: "off" }));
      await succeeds(stack.up());
      expect((await cover()).newPods.confined).toBe(true);
      expect((await prove()).outcome).toBe("failed");
    }
    mend();
    expect((await prove()).outcome).toBe("passed");
    expect((await cover()).newPods.confined).toBe(true);
  });
});

describe("coverage", () => {
  const EXPECTED = {
    web: "protected",
    "on-bpf": "protected",
    old: "no-profile",
    exempt: "exempt",
    "sidecar-only": "partly-confined",
    untracked: "untracked",
    lost: "lost-profile",
  };

  async function deployFleet() {
    const containers = [
      { name: "app", image: "app:1", securityContext: { appArmorProfile: { type: "Unconfined" } } },
      { name: "proxy", image: "proxy:1" },
    ];
    const undo = sandbox.behave((pod) => pod.metadata.labels?.app === "lost" && { losesProfile: true });
    await Promise.all([
      sandbox.deploy("shop", [
        ["web", "exempt", "lost"].map((name) => deployment(name, on("apparmor"))),
        deployment("sidecar-only", on("apparmor", { containers })),
        deployment("idle", { replicas: 0 }),
      ]),
      sandbox.deploy("quiet", [deployment("untracked", on("apparmor"))]),
      sandbox.api.post(policiesIn("shop"), {
        apiVersion: "security.kubearmor.com/v1",
        kind: "KubeArmorPolicy",
        metadata: { name: "no-apt" },
        spec: {
          selector: { matchLabels: { app: "web" } },
          process: { matchPaths: [{ path: "/usr/bin/apt" }] },
          action: "Block",
        },
      }),
    ]);
    undo();
    await waitFor("the sidecar's reports", async () => {
      const result = await cover();
      return reasons(result).lost === "lost-profile" && result.summary.blocking === 1;
    });
  }

  test("with no policy, it says first that nothing is blocked", async () => {
    const { code, stdout } = await cli("coverage", "--min-blocking", "1");
    expect(code).toBe(3);
    expect(stdout).toMatch(/^Nothing is blocked\.\nLevels: 1 unconfined, 1 confined, [^]*Give 1 workload a policy/);
  });

  test("gives each workload its reason with the manual's role, and writes nothing", async () => {
    await deployFleet();
    const { kubeconfig, username } = await sandbox.user("auditor", rulesOf("kubearmor-coverage"));
    const result = await coverage({ kubeconfig });
    expect(reasons(result)).toEqual(EXPECTED);
    expect(result).toMatchObject({
      cluster: { uid: (await sandbox.api.get("/api/v1/namespaces/kube-system")).metadata.uid },
      summary: { inScope: 7, protected: 2, percent: 28, blocking: 1, blockingPercent: 14 },
      newPods: { confined: true },
      notes: [],
    });
    const named = (name: string) => result.workloads.find((workload) => workload.name === name);
    expect(named("web")).toMatchObject({
      level: "blocking",
      shortfalls: [],
      evidence: "kernel",
      enforcers: ["apparmor"],
      agentsUp: true,
      containers: [{ name: "app", profiles: [aLocalProfile("shop_web_app")] }],
      policies: [{ kind: "KubeArmorPolicy", name: "no-apt", action: "Block" }],
    });
    expect(named("lost")?.unprotectedPods).toMatchObject([{ name: sandbox.pods("shop", "lost")[0].metadata.name }]);
    expect(["excluded", "idle", "kubearmor"].map(named)).toMatchObject(
      ["not-injected", "no-pods", "part-of-kubearmor"].map((reason) => ({ inScope: false, reason })),
    );
    expect(sandbox.auditLog().filter(({ user, write }) => user === username && write)).toEqual([]);
  });

  test("a caller who may only list the fleet gets the figure, and is told what is missing", async () => {
    const rules = rulesOf("kubearmor-coverage").filter(
      ({ apiGroups, verbs }) => verbs.includes("list") && !apiGroups[0].includes("."),
    );
    const result = await coverage({ kubeconfig: (await sandbox.user("reader", rules)).kubeconfig });
    expect(result.newPods).toEqual({ detail: "the caller may not list webhooks." });
    expect(result.notes).toEqual([expect.stringContaining("webhooks"), expect.stringContaining("policies")]);
    expect(reasons(result).web).toBe("protected");
    expect(result.headline).toContain("not known");
  });

  test("--min and --min-blocking decide the exit code, and status gives the same figures", async () => {
    const html = path.join(sandbox.directory, "coverage.html");
    const [above, below, status] = await Promise.all([
      cli("coverage", "--min", "28.5", "--min-blocking", "14.2", "--html", html),
      cli("coverage", "--min", "28.6"),
      cli("status"),
    ]);
    expect([above.code, below.code]).toEqual([0, 3]);
    expect([figureIn(above), figureIn(status)]).toEqual(["2 of 7", "2 of 7"]);
    expect(readFileSync(html, "utf8")).toContain("2 of 7 workloads confined (28%)");
    const [levels] = above.stdout.split("\n\n");
    expect(levels).toMatch(/^1 of 7 workloads blocking/);
    expect(status.stdout).toContain(levels);
  });

  test("over several contexts each must pass, and one that cannot be read is a row that fails", async () => {
    const { server, ca, token } = sandbox.endpoint;
    const kubeconfig = path.join(sandbox.directory, "several.json");
    const users = { eu: token, "eu-again": token, locked: "expired" };
    const config = {
      clusters: [{ name: "it", cluster: { server, "certificate-authority-data": btoa(ca) } }],
      users: Object.entries(users).map(([name, token]) => ({ name, user: { token } })),
      contexts: Object.keys(users).map((name) => ({ name, context: { cluster: "it", user: name } })),
    };
    writeFileSync(kubeconfig, JSON.stringify(config));
    const html = path.join(sandbox.directory, "clusters.html");
    const run = (...args: string[]) => runCommand("coverage", "--kubeconfig", kubeconfig, "--context", "eu", ...args);
    const [above, below, unread] = await Promise.all([
      run("--context", "eu-again", "--min", "28", "--json"),
      run("--context", "eu-again", "--min", "29"),
      run("--context", "locked", "--context", "misspelt", "--min", "1", "--html", html),
    ]);
    expect([above.code, below.code, unread.code]).toEqual([0, 3, 3]);
    expect(JSON.parse(above.stdout)).toMatchObject({ clusters: [{}, { sameAs: "eu" }], summary: { inScope: 7 } });
    expect(below.stderr).toContain("eu: The coverage is below the minimum of 29%.");
    expect(unread.stdout).toMatch(/^eu +7 .* 28% +14% .*\nlocked .* cannot be read\nmisspelt .* cannot be read$/m);
    expect(readFileSync(html, "utf8")).toMatch(/2 of 3 contexts cannot be read[^]*2 of 7 workloads confined/);
  });

  test("a changed policy counts only once the sidecar has loaded it", async ({ afterStep }) => {
    const web = async () => (await cover()).workloads.find(({ name }) => name === "web");
    const { child } = sandbox.nodes.get("apparmor").sidecar;
    child.kill("SIGSTOP");
    afterStep(() => child.kill("SIGCONT"));
    const process = { matchPaths: [{ path: "/usr/bin/dpkg" }] };
    await sandbox.api.patch(`${policiesIn("shop")}/no-apt`, { spec: { process } });
    expect(await web()).toMatchObject({ level: "confined", shortfalls: [{ reason: "awaited" }] });
    child.kill("SIGCONT");
    await waitFor("the receipt", async () => (await web())?.level === "blocking");
    expect(sandbox.nodes.get("apparmor").kernel.permits(sandbox.pods("shop", "web")[0], { run: "/usr/bin/dpkg" })).toBe(
      false,
    );
  });

  // Before 1.37, a pod's Binding is a second chance to confine it.
  test.runIf(KUBERNETES === "1.37")(
    "where the nodes are mixed and nothing steers, new pods would not be confined",
    async ({ afterStep }) => {
      const setMode = (mode: string) =>
        sandbox.api.patch(WEBHOOK, { metadata: { annotations: { [MIXED_NODES_ANNOTATION]: mode } } });
      await setMode("skip");
      afterStep(() => setMode("steer"));
      expect((await cover()).newPods).toEqual({ confined: false, detail: expect.stringContaining('"steer"') });
    },
  );

  test("a pool's enforcer reaches the controller, and the registration that coverage and plans read", async () => {
    const pod = barePod("first", { pod: { nodeSelector: { pool: "batch" } } });
    expect(isConfined(await sandbox.api.post("/api/v1/namespaces/shop/pods?dryRun=All", pod))).toBe(true);
    const { annotations } = (await sandbox.api.get(WEBHOOK)).metadata;
    expect(JSON.parse(annotations[POOLS_ANNOTATION])).toEqual([
      { nodeSelector: { pool: "batch" }, enforcer: "apparmor" },
    ]);
  });

  test("an operator that recreates each changed pod is left alone, and coverage and the preview say so", async ({
    afterStep,
  }) => {
    const pods = "/api/v1/namespaces/operated/pods";
    // Their kinds are not served, so the garbage collector leaves the pods be.
    const askedBy = (apiVersion: string, kind: string, name: string) => {
      const ownerReferences = [{ apiVersion, kind, name, uid: `uid-of-${name}`, controller: true }];
      return barePod(`${name}-0`, { ...on("apparmor"), metadata: { ownerReferences } });
    };
    await sandbox.deploy("operated", askedBy("jenkins.io/v1alpha2", "Jenkins", "ci"));
    afterStep(async () => {
      await sandbox.api.delete(pods);
      await waitFor("the pods to go", () => sandbox.pods("operated").length === 0);
    });
    let rounds = 0;
    while (isConfined(await sandbox.api.post(pods, askedBy("db.example/v1", "Database", "db"))) && ++rounds < 10) {
      await sandbox.api.delete(`${pods}/db-0`);
      await waitFor("the pod to go", async () => !(await sandbox.api.find(`${pods}/db-0`)));
    }
    // A replica may be asked before its watch has told it of the last deletion.
    expect([3, 4, 5]).toContain(rounds);
    await sandbox.settled("operated");
    const { workloads } = await cover();
    expect(workloads.filter(({ namespace }) => namespace === "operated")).toMatchObject([
      { name: "db", reason: "operator-recreates", detail: expect.stringContaining("broke that loop") },
      { name: "ci", reason: "operator-recreates", detail: expect.stringContaining("Jenkins ci") },
    ]);
    expect((await stack.preview()).output).toMatch(/leaves operated\/\w+\W.*operated\/\w+ alone, since an operator/);
  });

  test("a namespace that the agents' ConfigMap untracks stops counting", async ({ afterStep }) => {
    const config = "/api/v1/namespaces/kubearmor/configmaps/kubearmor-config";
    const { untrackedNs } = (await sandbox.api.get(config)).data;
    await sandbox.api.patch(config, { data: { untrackedNs: `${untrackedNs},shop` } });
    afterStep(() => sandbox.api.patch(config, { data: { untrackedNs } }));
    expect([reasons(await cover()).web, figureIn(await cli("status"))]).toEqual(["untracked", "0 of 7"]);
  });

  test("while every agent crash-loops, nothing is protected", async () => {
    const nodes = ["apparmor", "bpf"];
    await Promise.all(nodes.map((node) => sandbox.agents.break(node)));
    await waitFor("the agents to be down", async () => (await cover()).nodes.every(({ agent }) => agent === "down"));
    const [result, status] = await Promise.all([cli("coverage", "--json"), cli("status", "--json")]);
    expect(result.code).toBe(3);
    expect(new Set(Object.values(reasons(JSON.parse(result.stdout))))).toEqual(new Set(["agent-down"]));
    expect(JSON.parse(status.stdout).workloads).toContainEqual(
      expect.objectContaining({ name: "web", outcome: "skipped", reason: "agent-down" }),
    );
    await Promise.all(nodes.map((node) => sandbox.agents.mend(node)));
    await waitFor("the agents to be back", async () => (await cover()).summary.protected === 2);
  });

  test("without the webhook, running pods stay protected and new ones would not be", async () => {
    await sandbox.api.delete(WEBHOOK);
    const [result, status] = await Promise.all([cli("coverage"), cli("status")]);
    expect(result.code).toBe(3);
    expect(result.stdout).toContain("New pods would not be confined: KubeArmor's webhook is not registered");
    expect(status.stdout).toMatch(/confined for now\. New pods would not be: KubeArmor's webhook is not registered/);
  });

  test("once the agents are gone, no pod is protected, though some keep their profile", async () => {
    if (FULL) expect(await succeeds(stack.destroy())).toMatch(/\d pods still carry a KubeArmor profile/);
    else await sandbox.api.delete("/apis/apps/v1/namespaces/kubearmor/daemonsets/kubearmor");
    await waitFor("the agents to go", async () => (await cover()).nodes.every(({ agent }) => agent === "absent"));
    expect(sandbox.pods("shop", "web").map(isConfined)).toEqual([true]);
    const result = await cover();
    expect(new Set(Object.values(reasons(result)))).toEqual(new Set(["no-agent"]));
    expect(figureIn(await cli("status"))).toBe(`0 of ${result.summary.inScope}`);
  });
});
