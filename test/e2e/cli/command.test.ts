import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { runRestart } from "../../../sdk/index.ts";
import { isConfined, LEAN_INSTALL, startSandbox, waitFor, WEBHOOK_CONFIGURATION } from "../../sandbox/index.ts";
import { ISOLATED, MAIN, runCommand } from "../../support/command.ts";
import { startProcess } from "../../support/processes.ts";
import { encode, recordRef } from "../../../sdk/kubearmor/suspensions.ts";
import { story } from "../../support/story.ts";
import { budget, deployment, statefulSet } from "../../support/workloads.ts";

// The tests tell one story, in order: no run, a paused one, a finished one, and a second that halts.
const test = story();

let sandbox;
beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 2, audit: true });
  await Promise.all([
    sandbox.deploy("shop", [
      deployment("cart", { replicas: 1 }),
      deployment("web"),
      budget("web", { minAvailable: 1 }),
      statefulSet("db", { replicas: 1 }),
    ]),
    sandbox.deploy("bank", [deployment("ledger")]),
  ]);
  await sandbox.installKubeArmor(LEAN_INSTALL);
});
afterAll(() => sandbox?.stop());

const cli = (...args) => runCommand(...args, "--kubeconfig", sandbox.kubeconfig);
const file = (name) => path.join(sandbox.directory, name);
const outcomes = ({ stdout }) =>
  Object.fromEntries(JSON.parse(stdout).workloads.map(({ name, outcome, reason }) => [name, reason ?? outcome]));

const restart = (namespace) =>
  runRestart({
    name: `fleet/prod/${namespace}`,
    kubeconfig: sandbox.kubeconfig,
    namespaces: [namespace],
    until: { confined: true },
    injector: { kubearmor: { webhook: WEBHOOK_CONFIGURATION } },
    soak: "200ms",
    preflight: false,
  });

describe("where no run is recorded", () => {
  test("plan shows what would confine the fleet, and writes nothing to the cluster", async () => {
    const reader = await sandbox.user("planner");
    const { code, stdout } = await runCommand("plan", "--kubeconfig", reader.kubeconfig, "--html", file("plan.html"));
    expect(code).toBe(0);
    expect(stdout).toMatch(/^3 workloads \(5 pods\) to restart/);
    expect(stdout).toMatch(/canary.*\n {2}shop\/Deployment\/cart +surge/);
    expect(stdout).toContain("`kubectl rollout restart -n shop statefulset/db`");
    expect(readFileSync(file("plan.html"), "utf8")).toContain("shop/Deployment/web: planned");
    const requests = sandbox.auditLog().filter(({ user }) => user === reader.username);
    expect(requests.length).toBeGreaterThan(0);
    expect(requests.filter(({ write }) => write)).toEqual([]);
  });

  test("plan --policy plans that policy", async () => {
    const policy = "\uFEFFnamespaces: [shop]\r\nstatefulSets: restart\r\nexclude: [shop/web]\r\n";
    writeFileSync(file("policy.yaml"), policy);
    const result = await cli("plan", "--json", "--policy", file("policy.yaml"));
    expect(outcomes(result)).toEqual({ cart: "planned", db: "needs-downtime", web: "excluded" });
    expect(JSON.parse(result.stdout).notes).toContainEqual(expect.stringContaining("neither until nor triggers"));
  });

  test("status shows the coverage, and --check that work is left; there is nothing to steer", async () => {
    const [status, check, pause] = await Promise.all([cli("status"), cli("status", "--check"), cli("pause")]);
    expect([status.code, check.code, pause.code]).toEqual([0, 3, 2]);
    expect(status.stdout).toMatch(/^No run is recorded.*\nCoverage: 0 of 4 workloads confined/);
    expect(status.stdout).toMatch(/\nNothing is blocked\.\nLevels: 4 unconfined, .*\nNext: Confine 4 workloads/);
    expect(pause.stderr).toContain("No run is recorded");
  });

  test("a closed pipe changes neither the exit code nor standard error", async () => {
    const args = [MAIN, "status", "--check", "--kubeconfig", sandbox.kubeconfig];
    const { child, exited } = startProcess(process.execPath, args, { env: ISOLATED });
    child.stdout.destroy();
    expect(await exited).toMatchObject({ code: 3, stderr: "" });
  });

  test("a page that cannot be written is bad input", async () => {
    const { code, stderr } = await cli("plan", "--html", file("missing/plan.html"));
    expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining("missing/plan.html") });
  });

  test("control characters in the cluster's text reach neither the table nor the JSON", async () => {
    const mutate = () => {
      throw new Error("unsigned\u001b[2J\u009b2J image");
    };
    const webhook = await sandbox.addWebhook({ namespaces: ["bank"], mutate });
    const [table, json] = await Promise.all([cli("plan"), cli("plan", "--json")]).finally(webhook.stop);
    expect(outcomes(json).ledger).toBe("admission-refused");
    expect(table.stdout).toContain("unsigned image");
    expect((table.stdout + json.stdout).replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
  });
});

describe("a live run", () => {
  test("is shown by status, and stopped by pause once what is in flight has settled", async () => {
    const watcher = await sandbox.watch("shop");
    const release = sandbox.behave((pod) => isConfined(pod) && { neverReady: true });
    const run = restart("shop");
    const canary = await waitFor("the canary's new pod", () => sandbox.pods("shop", "cart").find(isConfined));

    const live = await cli("status", "--check");
    expect(live).toMatchObject({ code: 3, stdout: expect.stringContaining("The run is in progress") });
    expect(await cli("pause")).toMatchObject({ code: 0, stdout: expect.stringContaining("resume") });
    release();
    sandbox.kubelets.change(canary, {});

    expect(await run).toMatchObject({ state: "paused", reason: "operator" });
    expect(await restart("shop")).toMatchObject({ state: "paused", idle: true });
    expect(await watcher.verdict()).toMatchObject({ touched: ["shop/cart"], outages: [] });
    const paused = await cli("status", "--check", "--json");
    expect(paused.code).toBe(3);
    expect(outcomes(paused)).toEqual({ cart: "restarted", web: "planned", db: "statefulset" });
  });

  test("goes on after resume, and then passes status --check", async () => {
    expect((await cli("resume")).code).toBe(0);
    expect((await cli("plan")).stdout).toMatch(/^1 workload \(2 pods\) to restart/);
    expect((await restart("shop")).state).toBe("complete");
    const { code, stdout } = await cli("status", "--check", "--html", file("status.html"));
    expect(code).toBe(0);
    expect(stdout).toContain("Run: fleet/prod/shop\nThe run is complete.\nCoverage: 2 of 3 workloads confined (66%).");
    expect(readFileSync(file("status.html"), "utf8")).toContain("shop/web: lowest 1 Ready, minimum 1");
  });

  test("a bare resume starts no further run while a policy may be meant", async ({ afterStep }) => {
    const policy = "shop/no-apt";
    const record = {
      apiVersion: "v1",
      kind: "ConfigMap",
      ...encode({ policy, by: "", at: "", originals: [], reliesOn: [] }),
    };
    const { namespace, name } = recordRef(policy);
    await sandbox.apply(record, namespace);
    afterStep(() => sandbox.api.delete(`/api/v1/namespaces/${namespace}/configmaps/${name}`));
    expect(await cli("resume")).toMatchObject({ code: 2, stderr: expect.stringContaining(`resume ${policy}\``) });
    expect(await restart("shop")).toMatchObject({ state: "complete", idle: true });
  });
});

describe("with a second run, which halts", () => {
  test("a command asks which run is meant", async () => {
    const release = sandbox.behave((pod) => isConfined(pod) && { crashAfterMs: 0 });
    await restart("bank").finally(release);
    for (const { code, stderr } of await Promise.all([cli("resume"), cli("status", "--run", "ban")])) {
      expect(code).toBe(2);
      expect(stderr).toContain("fleet/prod/shop");
      expect(stderr).toContain("fleet/prod/bank");
    }
  });

  test("status and plan exit with 1, and name the workload and the cause", async () => {
    const both = [cli("status", "--check", "--run", "fleet/prod/bank"), cli("plan", "--run", "bank")];
    for (const { code, stdout } of await Promise.all(both)) {
      expect(code).toBe(1);
      expect(stdout).toContain("halted (workload-failed)");
      expect(stdout).toContain("bank/Deployment/ledger (rolled back)");
      expect(stdout).toContain("To go on, run `npx pulumi-kubearmor resume --run fleet/prod/bank`.");
    }
  });

  test("retry and resume give the workload another try", async () => {
    expect((await cli("retry", "bank/other", "--run", "bank")).code).toBe(2);
    const retry = await cli("retry", "bank/ledger", "--run", "bank");
    expect(retry).toMatchObject({ code: 0, stdout: expect.stringContaining("bank/Deployment/ledger") });
    expect(retry.stdout).toContain("`npx pulumi-kubearmor resume --run fleet/prod/bank`");
    expect(outcomes(await cli("resume", "--run", "bank", "--json"))).toEqual({ ledger: "crashed" });
    expect((await restart("bank")).state).toBe("complete");
    await sandbox.settled("bank");
    expect(sandbox.pods("bank").map(isConfined)).toEqual([true, true]);
  });

  test("another run's corrupt record is named, but does not keep this one from being paused", async () => {
    const metadata = { name: "restart-other", labels: { "pulumi-kubearmor/run-record": "true" } };
    await sandbox.apply({ apiVersion: "v1", kind: "ConfigMap", metadata, data: { record: "{" } }, "bank");
    const [any, named] = await Promise.all([cli("status"), cli("pause", "--run", "fleet/prod/shop")]);
    expect(any).toMatchObject({ code: 2, stderr: expect.stringContaining("bank/restart-other") });
    expect(named.code).toBe(0);
  });
});
