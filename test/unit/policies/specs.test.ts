import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { slimPod } from "../../../sdk/fleet/slim.ts";
import { ApiError } from "../../../sdk/model/errors.ts";
import { rolloutSettings } from "../../../sdk/model/security-policy/rollout.ts";
import { changesOf, Restrictions } from "../../../sdk/policies/rollout/change.ts";
import { forecastRollout } from "../../../sdk/policies/rollout/forecast.ts";
import { specConflicts } from "../../../sdk/policies/specs/conflicts.ts";
import { readJobs } from "../../../sdk/policies/specs/jobs.ts";
import { conflictMessage } from "../../../sdk/policies/specs/messages.ts";
import { programsOf } from "../../../sdk/policies/specs/programs.ts";
import { workloadSpecs } from "../../../sdk/policies/specs/workloads.ts";
import { policyObject, Simulation } from "../../simulation/index.ts";
import { CONFIG, EVERYTHING, fleetOf, NO_APT, podPolicy } from "./fixtures.ts";

const sh = (script: string) => ["/bin/sh", "-c", script];
const exec = (command: string[]) => ({ exec: { command } });

describe("what a spec runs", () => {
  const names = (container: object) =>
    programsOf({ name: "app", ...container })
      .map(({ name, isScript, isGuess }) => `${name}${isScript ? "<" : ""}${isGuess ? "?" : ""}`)
      .join(" ");

  test.for<[string[], string]>([
    [["nginx", "-g", "daemon off;"], "nginx"],
    [["/usr/bin/env", "-i", "A=b", "-u", "C", "node", "/app/main.js"], "/usr/bin/env node /app/main.js<"],
    [["tini", "-g", "--", "gosu", "app", "timeout", "-s", "KILL", "5", "curl"], "tini gosu timeout curl"],
    [["env", "--unknown", "word", "app"], "env"],
    [["bash", "-euo", "pipefail", "-c", "a | b && c; d &"], "bash a b c d"],
    [["sh", "-ec", "--", "a", "b"], "sh a"],
    [["sh", "-s", "/word"], "sh"],
    [["sh", "/scripts/run.sh", "word"], "sh /scripts/run.sh<"],
    [sh('X=$(id -u) exec nice -n 5 "/app/a" `date`'), "/bin/sh nice /app/a id date"],
    [sh("if [ -f x ]; then a; else b; fi\nfor f in 1; do c; done\ncase $x in d) e;; esac"), "/bin/sh a b c e"],
    [sh("stop() { a; }; trap 'stop; b' TERM; echo c; cd d; command -v e"), "/bin/sh a b"],
    [sh("cat <<EOF\nnot a command $(a)\nEOF\n# nor this\nb \\\n c"), "/bin/sh cat a b"],
    [sh('sh -c "a $X; b"; $CMD c; "$HOME"/d'), "/bin/sh sh a b"],
    [sh(". /lib.sh; info x; /app/a"), "/bin/sh /lib.sh< info? /app/a"],
    [sh("a --password=$(DB_PASSWORD) $$(b)"), "/bin/sh a b"],
    [sh("a; b 'open; c"), "/bin/sh a"],
    [["$(BINARY)", "word"], ""],
  ])("%j", ([command, programs]) => expect(names({ command })).toBe(programs));

  test("args follow the command, and alone may be only arguments", () => {
    expect(names({ command: ["sh", "-c"], args: ["a"] })).toBe("sh a");
    expect(names({ args: sh("a") })).toBe("/bin/sh a");
    expect(names({ args: ["serve", "word"] })).toBe("serve?");
    expect(names({ args: ["--port=1"] })).toBe("");
  });

  test("a relative path goes by workingDir, until the script leaves it", () => {
    expect(names({ workingDir: "/app", command: sh("./a; cd x; ./b") })).toBe("/bin/sh /app/a ./b");
  });

  test("no quoted argument is ever taken for a program", () => {
    const text = fc.array(fc.constantFrom(...";|&`$()\"'\\\n <>#", "SECRET"), { maxLength: 12 });
    fc.assert(
      fc.property(text, (parts) => {
        const quoted = `'${parts.join("").replaceAll("'", "'\\''")}'`;
        expect(names({ command: sh(`env A=${quoted} client ${quoted}`) })).toBe("/bin/sh env client");
      }),
    );
  });

  test("a script that nests without end is read only so far", () => {
    expect(names({ command: sh(`${"eval ".repeat(500)}a; ${"$(".repeat(500)}`) })).toBe("/bin/sh");
    expect(names({ command: Array(2000).fill("env") })).toMatch(/^env( env)?$/);
  });
});

interface Scene {
  container?: object;
  policy: object;
  before?: object;
  accept?: any[];
  posture?: string;
  jobs?: any;
  add?: (fleet: any) => void;
}

const owned = (kind: string, name: string, apiVersion = "apps/v1") => [
  { apiVersion, kind, name, uid: name, controller: true },
];
const meta = (name: string, more = {}) => ({ name, namespace: "shop", uid: name, ...more });
const template = (container = {}) => ({
  metadata: { labels: { app: "web" } },
  spec: { containers: [{ name: "app", ...container }] },
});
const podOf = (name: string, ownerReferences: object[], spec: object) =>
  slimPod({
    metadata: meta(name, { labels: { app: "web" }, ownerReferences }),
    spec: { nodeName: "aa", ...spec },
  } as any);

function conflictsIn({ container, policy, before, accept = [], posture = "block", jobs, add }: Scene) {
  const fleet = fleetOf({ "shop/other": {} }, { shop: { "kubearmor-file-posture": posture } });
  if (container) {
    fleet.set("StatefulSet", { metadata: meta("web"), spec: { template: template(container) } });
    for (const name of ["web-0", "web-1"])
      fleet.set("Pod", podOf(name, owned("StatefulSet", "web"), template(container).spec));
  }
  add?.(fleet);
  const stored = before ? [podPolicy(before)] : [];
  const restrictions = new Restrictions(changesOf([podPolicy(policy)], stored), stored, fleet, CONFIG);
  return specConflicts(restrictions, fleet, accept, { jobs: [], cronJobs: [], ...jobs });
}

const found = (scene: Scene) =>
  conflictsIn(scene).map(({ workload, field, program }) => `${workload} ${field} ${program}`);
const paths = (...all: string[]) => ({ process: { matchPaths: all.map((path) => ({ path })) } });
const under = (dir: string) => ({ process: { matchDirectories: [{ dir, recursive: true }] } });
const allow = (rules: object) => ({ ...rules, file: EVERYTHING, action: "Allow" });
const APT = ["/usr/bin/apt", "update"];

test.for<[string, object]>([
  ["command", { command: APT }],
  ["lifecycle.postStart", { lifecycle: { postStart: exec(APT) } }],
  ["lifecycle.preStop", { lifecycle: { preStop: exec(sh("sleep 5; apt clean")) } }],
  ["startupProbe", { startupProbe: exec(APT) }],
  ["livenessProbe", { livenessProbe: exec(["env", "apt"]) }],
  ["readinessProbe", { readinessProbe: exec(APT) }],
])("a Block on what %s runs is found, once for all replicas", ([field, container]) => {
  expect(conflictsIn({ container, policy: NO_APT })).toMatchObject([
    { workload: "shop/StatefulSet/web", container: "app", field, edit: "narrow or remove process.matchPaths[0] of p" },
  ]);
});

describe.for<[string, string[], object, boolean]>([
  ["another program", ["/usr/bin/apt-get"], NO_APT, false],
  ["a program whose name only begins alike", ["/usr/bin/sha"], paths("/usr/bin/sha1"), false],
  ["an interpreter's version", ["python3"], paths("/usr/local/bin/python3.13"), true],
  ["an argument", ["/app", "/usr/bin/apt"], NO_APT, false],
  ["a rule that audits", APT, { ...NO_APT, action: "Audit" }, false],
  ["a rule for other pods", APT, { ...NO_APT, selector: { matchLabels: { app: "other" } } }, false],
  ["a name at any path", ["/opt/apt"], { process: { matchPaths: [{ execname: "apt" }] } }, true],
  ["a name on the image's own PATH", ["java"], paths("/opt/jdk/bin/java"), true],
  ["a folder that many images link", ["/bin/sleep"], paths("/usr/bin/sleep"), true],
  ["what sh is a link to", sh(":"), paths("/usr/bin/dash"), true],
  ["bash, beside sh", sh(":"), paths("/usr/bin/bash"), false],
  ["a folder on PATH", ["gunicorn"], under("/usr/local/"), true],
  ["a folder that holds no standard utility", ["sleep"], under("/usr/local/"), false],
  ["a folder that is not on PATH", ["gunicorn"], under("/tmp/"), false],
  ["a built-in of the shell", sh("echo"), paths("/usr/bin/echo"), false],
  ["a program that may not be read", APT, { file: { matchPaths: [{ path: APT[0] }] } }, true],
  ["a program that may only be read", APT, { file: { matchPaths: [{ path: APT[0], readOnly: true }] } }, false],
  ["a script that may not be read", ["sh", "/s/run.sh"], { file: { matchDirectories: [{ dir: "/s/" }] } }, true],
  ["its source", sh("apt"), { process: { matchPaths: [{ path: APT[0], fromSource: [{ path: "/bin/sh" }] }] } }, true],
  ["another source", sh("apt"), { process: { matchPaths: [{ path: APT[0], fromSource: [{ path: "/x" }] }] } }, false],
  ["a list without the command", ["/app/web"], allow(paths("/app/other")), true],
  ["a list without what its shell runs", sh("/app/web"), allow(paths("/usr/bin/dash")), true],
  ["a list of real paths", sh("sleep 1; python3"), allow(paths("/bin/busybox", "/usr/local/bin/python3.13")), false],
  ["a list of a folder of programs", ["gunicorn"], allow(under("/app/.venv/bin/")), false],
  ["a list of another folder", ["gunicorn"], allow(under("/data/")), true],
])("%s", ([, command, policy, isConflict]) => {
  test(isConflict ? "is a conflict" : "is no conflict", () =>
    expect(conflictsIn({ container: { command }, policy })).toHaveLength(isConflict ? 1 : 0),
  );
});

test("a folder that the spec puts on PATH counts", () => {
  const container = { command: ["tool"], env: [{ name: "PATH", value: "/tmp/bin:/usr/bin" }] };
  expect(found({ container, policy: under("/tmp/") })).toEqual(["shop/StatefulSet/web command tool"]);
});

test("an argument of the image's entry point counts only against a rule that names it", () => {
  const count = (policy: object, args: string[]) => conflictsIn({ container: { args }, policy }).length;
  expect([count(NO_APT, ["apt"]), count(under("/tmp/"), ["/tmp/x"]), count(allow(NO_APT), ["serve"])]).toEqual([
    1, 0, 0,
  ]);
});

test("only what is newly forbidden counts", () => {
  const container = { command: APT };
  expect(found({ container, before: NO_APT, policy: under("/usr/") })).toEqual([]);
  expect(found({ container, posture: "audit", policy: allow(paths("/app")) })).toEqual([]);
  expect(found({ container, before: allow(paths("/app", APT[0]!)), policy: allow(paths("/app")) })).toHaveLength(1);
});

test("a name with no folder is newly forbidden by whichever rule knows where it is", () => {
  const container = { command: ["java"] };
  const JAVA = "/opt/jdk/bin/java";
  expect(found({ container, before: under("/usr/local/"), policy: paths(JAVA) })).toHaveLength(1);
  expect(found({ container, before: allow(paths("/app", JAVA)), policy: allow(paths("/app")) })).toHaveLength(1);
});

test("a probe over TCP needs a socket", () => {
  const scene = (probe: object, protocol: string) => ({
    container: { readinessProbe: probe },
    policy: { network: { matchProtocols: [{ protocol }] } },
  });
  expect(conflictsIn(scene({ httpGet: { port: 80 } }, "tcp"))).toMatchObject([
    { field: "readinessProbe", resource: "tcp" },
  ]);
  expect(found(scene({ grpc: { port: 80 } }, "udp"))).toEqual([]);
  expect(found(scene({ tcpSocket: { host: "db", port: 80 } }, "tcp"))).toEqual([]);
});

test("init containers count, and so do containers that a webhook has added to a pod", () => {
  const spec = {
    initContainers: [{ name: "setup", command: APT }],
    containers: [{ name: "app" }, { name: "proxy", lifecycle: { preStop: exec(APT) } }],
  };
  const add = (fleet: any) => fleet.set("Pod", podOf("web-2", owned("StatefulSet", "web"), spec));
  expect(conflictsIn({ container: {}, policy: NO_APT, add }).map(({ container }) => container)).toEqual([
    "setup",
    "proxy",
  ]);
});

describe("what has no pod to hear", () => {
  const runsApt = template({ command: APT });
  const cronJobs = [{ metadata: meta("nightly"), spec: { jobTemplate: { spec: { template: runsApt } } } }];
  const run = { metadata: meta("nightly-1", { ownerReferences: owned("CronJob", "nightly", "batch/v1") }) };

  test("is checked by its template", () => {
    const add = (fleet: any) =>
      fleet.set("Deployment", { metadata: meta("idle"), spec: { replicas: 0, template: runsApt } });
    const jobs = { cronJobs, jobs: [{ metadata: meta("held"), spec: { template: runsApt } }] };
    expect(conflictsIn({ policy: NO_APT, add, jobs }).map(({ workload }) => workload)).toEqual([
      "shop/Deployment/idle",
      "shop/Job/held",
      "shop/CronJob/nightly",
    ]);
  });

  test("a CronJob's run comes under the CronJob's name", () => {
    const jobs: any = { cronJobs, jobs: [{ ...run, spec: { template: runsApt } }] };
    const add = (fleet: any) =>
      fleet.set("Pod", podOf("nightly-1-x", owned("Job", "nightly-1", "batch/v1"), runsApt.spec));
    expect(found({ policy: NO_APT, add, jobs })).toEqual(["shop/CronJob/nightly command /usr/bin/apt"]);
    expect(found({ policy: NO_APT, add, jobs, accept: ["shop/CronJob/nightly"] })).toEqual([]);

    const fleet = fleetOf({});
    const isIdle = () => workloadSpecs(fleet, jobs).find(({ key }) => key === "shop/CronJob/nightly")!.idle;
    expect(isIdle()).toBe(true);
    add(fleet);
    expect(isIdle()).toBe(false);
  });

  test("a Job that is over runs nothing more", async () => {
    const over = {
      ...run,
      spec: { template: runsApt },
      status: { conditions: [{ type: "Complete", status: "True" }] },
    };
    const list = async ({ kind }: any, _: unknown, keep: any) => (kind === "Job" ? [keep(over)] : []);
    expect(found({ policy: NO_APT, jobs: await readJobs({ list } as any) })).toEqual([]);
  });

  test("cannot be passed by one who may not read it", async () => {
    const list = () => Promise.reject(new ApiError(403, "forbidden"));
    await expect(readJobs({ list } as any)).rejects.toThrow(/permission to list/);
  });
});

test("the message names the field and the ways on, and no argument; its accept entry goes on", () => {
  const scene = { container: { lifecycle: { preStop: exec(sh("apt --token hunter2")) } }, policy: NO_APT };
  const conflicts = conflictsIn(scene);
  expect(conflictMessage(conflicts).split("\n")).toEqual([
    "It would block what is in the spec of 1 workload:",
    "  shop/StatefulSet/web, container app: its lifecycle.preStop runs apt",
    "To go on, change that spec; or narrow or remove process.matchPaths[0] of p; or add to rollout.accept:",
    '  { workload: "shop/StatefulSet/web", resource: "*/apt" },',
  ]);
  expect(JSON.stringify(conflicts)).not.toContain("hunter2");
  const workload = "shop/StatefulSet/web";
  const left = (entry: object) => conflictsIn({ ...scene, accept: [{ workload, ...entry }] }).length;
  expect([left({ resource: "*/apt" }), left({ program: "/usr/bin/dash", resource: "/usr/bin/apt" })]).toEqual([0, 0]);
  expect([left({ resource: "*/dpkg" }), left({ workload: "shop/api" })]).toEqual([1, 1]);
});

test.for(["10m", "0s"])(
  "the preview and a rollout with a trial of %s both stop, until the CronJob is accepted",
  async (trial) => {
    const sim = new Simulation({ confined: true }).add({ name: "web", namespace: "shop" });
    sim.addObject({
      apiVersion: "batch/v1",
      kind: "CronJob",
      metadata: { name: "nightly", namespace: "shop" },
      spec: { jobTemplate: { spec: { template: template({ command: sh("apt update") }) } } },
    });
    sim.install();
    const policy = policyObject(["/usr/bin/apt"]);
    const request = { name: "policy", policies: [policy], rollout: rolloutSettings.parse({ trial }) };
    const { refusal } = await sim.clock.until(forecastRollout(sim.connect(), request));
    expect(refusal).toContain("shop/CronJob/nightly, container app: its command runs apt");
    await expect(sim.rollOut(policy, { trial })).rejects.toThrow(refusal);
    expect(sim.store.all("KubeArmorClusterPolicy")).toEqual([]);

    const accept = [{ workload: "shop/CronJob/nightly", resource: "*/apt" }];
    expect(await sim.rollOut(policy, { accept })).toMatchObject({ state: "complete" });
  },
);
