/** Learning, on nodes whose agent loses and falsifies the events of a start. */
import { describe, expect, test } from "vitest";
import { progressOf, summaryOf } from "../../../sdk/report/learning-text.ts";
import type { Learning } from "../../../sdk/model/learning.ts";
import { learnPrograms } from "../../../sdk/policies/learn/entry.ts";
import { job } from "../../support/workloads.ts";
import { container, shop, WEB, WEB_1, WEB_2, WEB_PROGRAMS } from "./scene.ts";

const NODES = ["node-1", "node-2", "node-3"];
const gapsOf = ({ workloads: [web] }: Learning) => web.gaps.map(({ reason }) => reason);
const pathsOf = ({ programs }: { programs: Map<string, unknown> }) => [...programs.keys()];

describe("a list", () => {
  test("has all that a start, a probe and a stop run, each with its reason, and no argument", async () => {
    const { learnWhole, list, text } = shop();
    expect(await learnWhole()).toMatchObject({ workloads: [{ name: "web", whole: true, programs: 7, gaps: [] }] });
    expect(pathsOf(list())).toEqual(WEB_PROGRAMS);
    expect(text()).toContain('- { path: /usr/bin/sort, message: "run as it starts, by entrypoint.sh" }');
    expect(text()).toContain("- { path: /usr/bin/sleep, message: run by a probe or a hook }");
    expect(text()).toContain(`image: ${WEB_1}`);
    expect(text()).not.toContain("hunter2");
  });

  test("is not whole, and only audits, until a start and a stop are heard", async () => {
    const { learn, list, text } = shop();
    const lines: string[] = [];
    const learning = await learn({ onProgress: (each: Learning) => lines.push(progressOf(each)) });
    expect([gapsOf(learning), list().reviewed?.action]).toEqual([["no-start", "no-stop"], "Audit"]);
    expect(lines[0]).toMatch(/^0 of 1 list whole.* Yet to hear a start of shop\/Deployment\/web\. Yet to hear a stop/);
    expect(summaryOf(learning)).toContain("No start was heard. Restart it while learn listens");
    expect(text()).toContain("This list is not whole");
  });

  test("is made whole by a staged restart", async () => {
    const { sim, learn, after } = shop();
    after(15, () => sim.start({ until: undefined, triggers: ["learn"], namespaces: ["shop"], preflight: false }));
    const { workloads } = await learn({ workloads: undefined, for: "10m" });
    expect(workloads.map(({ name, whole }) => [name, whole])).toEqual([
      ["web", true],
      ["api", true],
    ]);
  });

  test("has what the spec names, although it was never run", async () => {
    const livenessProbe = { exec: { command: ["sh", "-c", "/opt/check || repair"] } };
    const { learn, list } = shop({ podSpec: { containers: [container({ livenessProbe })] } });
    await learn({ for: "1s" });
    expect(Object.fromEntries(list().programs)).toMatchObject({
      "/opt/check": "named by livenessProbe",
      "/usr/bin/repair": "named by livenessProbe",
    });
  });

  test("has the volume of a ConfigMap's script, whose path differs in each pod", async () => {
    const start = (pod: any) => [`/scripts/..2026_06_01_12_00_00.${pod.metadata.uid.slice(-4)}/init.sh`];
    const podSpec = {
      containers: [container({ volumeMounts: [{ name: "scripts", mountPath: "/scripts" }] })],
      volumes: [{ name: "scripts", configMap: { name: "scripts" } }],
    };
    const { learnWhole, text } = shop({ podSpec }, { [WEB_1]: { ...WEB, start } });
    await learnWhole();
    expect(text()).toContain("- { dir: /scripts/, recursive: true,");
  });

  test("of a CronJob takes one run that succeeds", async () => {
    const { sim, learn, after, list } = shop({}, { "backup:1": { entry: "/usr/bin/dash", start: ["/usr/bin/tar"] } });
    const { spec } = job("backup", { container: { image: "backup:1" } });
    const metadata = { name: "backup", namespace: "shop" };
    sim.addObject({ apiVersion: "batch/v1", kind: "CronJob", metadata, spec: { jobTemplate: { spec } } });
    const runOnce = (name: string, phase: string) => {
      after(20, () => sim.addObject({ apiVersion: "batch/v1", kind: "Job", metadata: { ...metadata, name }, spec }));
      after(25, () => sim.store.setStatus(sim.pods("shop/backup").at(-1), { phase }));
      return learn({ workloads: ["shop/backup"] });
    };
    expect(gapsOf(await runOnce("backup-29672640", "Failed"))).toEqual(["no-run"]);
    expect(gapsOf(await runOnce("by-hand", "Succeeded"))).toEqual([]);
    expect(pathsOf(list("cronjob-backup"))).toEqual(["/usr/bin/tar"]);
  });

  test("names the start on an empty volume until one is heard", async () => {
    const podSpec = {
      containers: [container({ volumeMounts: [{ name: "data", mountPath: "/data" }] })],
      volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }],
    };
    const { sim, learnWhole, after } = shop({ podSpec });
    const claim = {
      apiVersion: "v1",
      kind: "PersistentVolumeClaim",
      metadata: { name: "data", namespace: "shop" },
      spec: {},
    };
    const stored = sim.addObject(claim);
    sim.clock.advance(60_000);
    expect((await learnWhole()).workloads[0].notExercised).toEqual([expect.stringMatching(/volume data empty$/)]);
    after(19, () => (sim.store.erase(stored), sim.addObject(claim)));
    expect((await learnWhole()).workloads[0].notExercised).toEqual([]);
  });
});

describe("a start does not count", () => {
  test("while the kernel's feed overflows", async () => {
    const { programs, learnWhole, after } = shop();
    after(40, () => NODES.forEach((node) => programs.overflow(node)));
    expect(gapsOf(await learnWhole())).toEqual(["no-start"]);
  });

  test("if its node could not be heard for a moment", async () => {
    const { programs, learnWhole, after } = shop();
    const warnings: string[] = [];
    for (const node of NODES) after(21, () => after(3, programs.cut(node)));
    expect(gapsOf(await learnWhole({ onWarning: (text: string) => warnings.push(text) }))).toEqual([
      "no-start",
      "no-stop",
    ]);
    expect(warnings).toContain("node-1: unreachable");
  });

  test("that began before anybody listened", async () => {
    const { replacePod, learn } = shop();
    replacePod();
    expect(gapsOf(await learn())).toContain("no-start");
  });

  test("of a pod that takes no policies, whose silence means nothing", async () => {
    const { learnWhole } = shop({ podMetadata: { annotations: { "kubearmor-policy": "audited" } } });
    expect(gapsOf(await learnWhole())).toEqual(["unconfined"]);
  });

  test("before a slow probe has had its turn", async () => {
    const livenessProbe = { exec: { command: ["/opt/check"] }, initialDelaySeconds: 300 };
    const { learnWhole } = shop({ podSpec: { containers: [container({ livenessProbe })] } });
    expect(gapsOf(await learnWhole())).toEqual(["no-start"]);
  });

  test("on BPF-LSM, where the agent's feed lacks some programs and makes up others", async () => {
    const { sim, learnWhole, list } = shop();
    for (const node of NODES) sim.edit("Node", node, { metadata: { labels: { "kubearmor.io/enforcer": "bpf" } } });
    expect(gapsOf(await learnWhole())).toEqual(["no-kernel-feed"]);
    expect(pathsOf(list())).not.toContain("/usr/bin/sort");
    expect(pathsOf(list())).toContain("/usr/local/sbin/sort");
  });
});

describe("learning", () => {
  test("goes on from its file after a kill, keeps a reviewer's line, and leaves nothing in the cluster", async () => {
    const { sim, programs, learn, learnWhole, after, edit, list } = shop();
    const client = sim.connect();
    after(20, () => sim.edit("Deployment", "shop/web", { spec: { replicas: 3 } }));
    after(100, () => client.kill());
    await learn({ for: "1h" }, client);
    expect([list().facts.heard, programs.audited, client.writes]).toEqual([["start"], [], 0]);
    edit("    matchPaths:\n", "    matchPaths:\n      - path: /usr/bin/rare\n");
    after(20, () => sim.edit("Deployment", "shop/web", { spec: { replicas: 2 } }));
    expect(gapsOf(await learn())).toEqual([]);
    expect(pathsOf(list())).toEqual([...WEB_PROGRAMS, "/usr/bin/rare"].sort());
    expect((await learnWhole()).workloads[0].added).toEqual([]);
  });

  test("ends early on a signal, with its file written", async () => {
    const { learnWhole, after } = shop();
    const stop = new AbortController();
    after(100, () => stop.abort());
    expect(await learnWhole({ for: "1h", signal: stop.signal })).toMatchObject({ workloads: [{ whole: true }] });
  });

  test("gives the difference of a new image, which must be heard anew", async () => {
    const start = ["/usr/bin/find", "/usr/bin/jq", "/usr/bin/envsubst", "/usr/sbin/nginx"];
    const { learn, learnWhole, after, deploy } = shop({}, { [WEB_2]: { ...WEB, start } });
    await learnWhole();
    after(20, () => deploy(WEB_2));
    const learning = await learn();
    expect(learning.workloads[0]).toMatchObject({
      added: ["/usr/bin/jq"],
      unheard: expect.arrayContaining(["/usr/bin/sort"]),
    });
    expect(gapsOf(learning)).toEqual(["no-stop"]);
    // The next run goes on from the draft, which has the start.
    expect(gapsOf(await learn({ for: "10s" }))).toEqual(["no-stop"]);
  });

  test("refuses bad input by name", async () => {
    await expect(learnPrograms({ namespaces: ["shop"], for: "soon", out: "x" })).rejects.toThrow(
      /for: expected a duration/,
    );
    await expect(shop().learn({ workloads: ["shop/nobody"] })).rejects.toThrow(/No Deployment.*has such a name/);
  });
});

describe("what is left out, and listed apart", () => {
  async function leftOutOf(act: (scene: ReturnType<typeof shop>) => unknown, web = {}) {
    const scene = shop(web);
    scene.after(90, () => act(scene));
    await scene.learnWhole();
    expect(pathsOf(scene.list())).toEqual(WEB_PROGRAMS);
    return scene.list().facts.leftOut;
  }
  const SESSION = ["/usr/bin/bash -c secret", "/usr/bin/apt install hunter2"];

  test.each([
    ["kubectl exec", {}, "exec"],
    ["kubectl exec, too brief for the sidecar", { isBrief: true }, "exec"],
    ["kubectl exec that the agent lost", { isLost: true }, "unclear"],
    ["a terminal", { origin: "terminal" as const }, "terminal"],
    ["a terminal, too brief for the sidecar", { origin: "terminal" as const, isBrief: true }, "terminal"],
  ])("what came from %s", async (_, how, reason) => {
    const leftOut = await leftOutOf(({ programs, pod }) => programs.exec(pod(), SESSION, how));
    expect(leftOut).toEqual({ "/usr/bin/apt": reason });
  });

  test("what neither feed can place, while somebody works in the pod", async () => {
    const leftOut = await leftOutOf(({ programs, pod }) => {
      programs.exec(pod(), ["/usr/bin/bash"]);
      programs.run(pod(), "/usr/bin/id", { isBrief: true, isLost: true });
    });
    expect(leftOut["/usr/bin/id"]).toBe("unclear");
  });

  test("a visitor's programs, even after the probe's own command", async () => {
    const visit = ["/bin/sh", "/bin/sh -c curl -u me:hunter2 localhost", "/usr/bin/nc"];
    const leftOut = await leftOutOf(({ programs, pod }) => programs.exec(pod(), visit, { isBrief: true }));
    expect(leftOut).toEqual({ "/usr/bin/nc": "exec" });
  });

  test("a call that failed, but for a look-up along PATH", async () => {
    const paths = ["/usr/bin/python", "/usr/local/bin/sort"];
    const leftOut = await leftOutOf(({ programs, pod }) => paths.forEach((path) => programs.fail(pod(), path)));
    expect(leftOut).toEqual({ "/usr/bin/python": "failed" });
  });

  test("a program in a place that the container can write", async () => {
    const paths = ["/cache/plugin", "/dev/shm/x", "/memfd:x", "/tmp/miner"];
    const podSpec = {
      containers: [container({ volumeMounts: [{ name: "cache", mountPath: "/cache/" }] })],
      volumes: [{ name: "cache", emptyDir: {} }],
    };
    const leftOut = await leftOutOf(({ programs, pod }) => paths.forEach((path) => programs.run(pod(), path)), {
      podSpec,
    });
    expect(leftOut).toEqual(Object.fromEntries(paths.map((path) => [path, "writable"])));
  });
});

describe("a list past an enforcer's limits is not whole", () => {
  test.each([
    ["too many programs", Array.from({ length: 500 }, (_, at) => `/opt/${at}`), /may have 256; allow folders/],
    ["a long path", [`/opt/${"é".repeat(100)}`], /longer than 199 bytes; allow its folder/],
    ["a path that reads as a pattern", ["/usr/bin/["], /AppArmor cannot be given the path \/usr\/bin\/\[; allow its/],
  ])("with %s", async (_, start, wayOut) => {
    const { workloads } = await shop({}, { [WEB_1]: { ...WEB, start } }).learnWhole();
    expect(workloads[0].gaps).toEqual([{ reason: "past-limits", detail: expect.stringMatching(wayOut) }]);
  });
});
