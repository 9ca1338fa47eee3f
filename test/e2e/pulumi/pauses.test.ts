// The rows "killed" and "paused" of "When `pulumi up` restarts pods", through the real CLI.
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startSandbox, waitFor, workloadOf } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { startProcess } from "../../support/processes.ts";
import { createStack } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { restartingNothing, restartProgram, runSuggested, stagesFor, succeeding, watched } from "./support.ts";

let sandbox;
beforeAll(async () => void (sandbox = await startSandbox({ nodes: 2 })));
afterAll(() => sandbox?.stop());

/** Two Deployments, `a` then `b`, whose new pods carry a label. The first new pod is not Ready until `release`. */
async function setUp(namespace: string, { hold = false, ...more }: any = {}) {
  await sandbox.deploy(namespace, [deployment("a"), deployment("b")]);
  await sandbox.addWebhook({ namespaces: [namespace], mutate: (pod) => void (pod.metadata.labels.injected = "yes") });
  const policy = { until: { label: "injected" }, namespaces: [namespace], stages: stagesFor("a"), soak: "0s", ...more };
  const program = restartProgram({ ...policy, preflight: false });
  const stack = await createStack({ kubeconfig: sandbox.kubeconfig, stack: namespace, program });
  const undo = sandbox.behave((pod) => hold && pod.metadata.namespace === namespace && { neverReady: true });
  const successor = () => sandbox.pods(namespace, "a").find((pod) => pod.metadata.labels.injected);
  return {
    stack,
    change: (fields) => stack.setProgram(restartProgram({ ...policy, preflight: false, ...fields })),
    up: async () => (await watched(sandbox, namespace, () => succeeding(stack.up()))).touched,
    held: () => waitFor("the first new pod to run", () => successor()?.status.phase === "Running"),
    release() {
      undo();
      sandbox.kubelets.change(successor(), {});
    },
    left: () => [
      ...new Set(
        sandbox
          .pods(namespace)
          .filter((pod) => !pod.metadata.labels.injected)
          .map((pod) => workloadOf(pod).name),
      ),
    ],
  };
}

test("paused by `windows` or `maxDuration`, a plain `up` goes on", async () => {
  const inThreeDays = new Date(Date.now() + 3 * 86_400_000).toUTCString().slice(0, 3);
  const { stack, change, up, held, release, left } = await setUp("timed", {
    hold: true,
    windows: [{ days: [inThreeDays] }],
  });
  expect(await restartingNothing(sandbox, "timed", () => stack.up())).toContain(
    "warning: The restart is paused (window)",
  );

  change({ windows: [], maxDuration: "10s" });
  const running = up();
  await held();
  await new Promise((resolve) => setTimeout(resolve, 10_000));
  release();
  expect(await running).toEqual(["timed/a"]);
  expect((await stack.outputs()).report).toMatchObject({ state: "paused", reason: "max-duration" });

  expect(await up()).toContain("timed/b");
  expect(left()).not.toContain("a");
});

test("paused by the command that the first progress line gives, `up` does nothing until `resume`", async () => {
  const { stack, up, held, release, left } = await setUp("manual", { hold: true });
  const running = stack.start("up", "--yes", "--skip-preview");
  await held();
  await waitFor("the figures on the resource's row", () => /Restart fleet .*0 of 2 done/.test(running.output()));
  await runSuggested("pause", running.output(), sandbox.kubeconfig);
  release();

  const output = await succeeding(running.exited);
  expect(output).toContain("The restart is paused (operator)");
  expect(left()).toContain("b");
  await restartingNothing(sandbox, "manual", () => stack.up());

  await runSuggested("resume", output, sandbox.kubeconfig);
  expect(await up()).toContain("manual/b");
  expect(left()).toEqual([]);
});

test.runIf(process.platform === "linux")(
  "a run whose CLI is killed starts nothing new, and the next `up` goes on",
  async () => {
    const { stack, held, release, left } = await setUp("killed", { hold: true });
    const watcher = await sandbox.watch("killed");
    // The shell stays, or the helper would end the provider along with the CLI.
    const script = 'pulumi up --yes --skip-preview --non-interactive & echo "pid $!"; sleep 3600';
    const shell = startProcess("/bin/sh", ["-c", script], { cwd: stack.directory, env: stack.env });
    await held();
    const cli = /pid (\d+)/.exec(shell.output())![1]!;
    const children = await succeeding(startProcess("ps", ["-o", "pid=,args=", "--ppid", cli]).exited);
    const provider = /(\d+) .*(dynamic-provider|pulumi-resource-pulumi-nodejs)/.exec(children)![1];

    process.kill(Number(cli), "SIGKILL");
    // A slow start gives the provider time to notice, without which `b` could rightly begin.
    const undo = sandbox.behave((pod) => pod.metadata.namespace === "killed" && { startMs: 2000 });
    release();
    await waitFor("the provider to settle and exit", () => hasEnded(provider));
    await shell.kill();
    expect((await watcher.verdict()).touched).toEqual(["killed/a"]);

    undo();
    await succeeding(stack.run("cancel", "--yes"));
    await succeeding(stack.up());
    expect(left()).toEqual([]);
    expect(await watcher.verdict()).toMatchObject({ outages: [], replacedTwice: [] });
  },
);

// It waits for the dead run's lease to expire.
test.runIf(FULL)("a run that is killed outright is finished by the next `up`", async () => {
  const { stack, held, release, left } = await setUp("crashed", { hold: true });
  const watcher = await sandbox.watch("crashed");
  const running = stack.start("up", "--yes", "--skip-preview");
  await held();
  await running.kill();
  release();

  await succeeding(stack.run("cancel", "--yes"));
  await succeeding(stack.up());

  expect(left()).toEqual([]);
  expect(await watcher.verdict()).toMatchObject({ outages: [], replacedTwice: [] });
});

function hasEnded(pid): boolean {
  try {
    return /\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return true;
  }
}
