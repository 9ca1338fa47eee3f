import { existsSync, mkdirSync, readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { endedLoop, LEFT_ALONE, LOOP_LABEL } from "../../../sdk/kubearmor/injection/comparing-operators.ts";
import { AGENT_RUN_LABEL } from "../../../sdk/model/enforcer.ts";
import { aPod } from "../../support/controller.ts";
import { installObjects } from "../../support/install-objects.ts";
import { startProcess, temporaryDirectory } from "../../support/processes.ts";

const agentPod = (args = {}) => installObjects(args).find(({ kind }) => kind === "DaemonSet").spec.template.spec;
const mountsOf = (container: any): string[] => container.volumeMounts.map(({ mountPath }: any) => mountPath);

function folderOf(files: Record<string, string>): string {
  const root = temporaryDirectory("host");
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(root, name)), { recursive: true });
    writeFileSync(path.join(root, name), text, { mode: 0o755 });
  }
  return root;
}

async function run([, ...args]: string[], env: NodeJS.ProcessEnv): Promise<string> {
  const { code, output } = await startProcess(path.join(await ensureTool("python"), "python3"), args, { env }).exited;
  expect(code, output).toBe(0);
  return output;
}

describe("the agent's pod", () => {
  test("shadows the commands that unload profiles, unless unsafeUnloadProfiles is set", () => {
    expect(mountsOf(agentPod().containers[0])).toContain("/usr/local/sbin");
    const unsafe = agentPod({ agent: { unsafeUnloadProfiles: true } });
    expect(mountsOf(unsafe.containers[0])).not.toContain("/usr/local/sbin");
    // Its pods must still be stoppable.
    expect(unsafe.initContainers).toEqual(agentPod().initContainers);
  });

  test("has neither the preparation nor the clean-up on hosts that never have AppArmor", () => {
    const { initContainers, containers } = agentPod({ environment: "bottlerocket" });
    expect([initContainers, containers[0].lifecycle]).toEqual([undefined, undefined]);
  });

  test("has no script with anything that a kubelet would expand", () => {
    const { initContainers, containers } = agentPod();
    expect([initContainers[0].command, containers[1].command].join()).not.toContain("$");
  });
});

describe("the preparation", () => {
  const RULE = "abstractions/base.d/pulumi-kubearmor";
  async function prepare(host: string) {
    const commands = folderOf({});
    const output = await run(agentPod().initContainers[0].command, { APPARMOR_DIR: host, COMMANDS_DIR: commands });
    return { commands, output };
  }

  test("writes commands that do nothing, and a rule that lets the runtimes signal", async () => {
    const host = folderOf({ "abstractions/base": "" });
    const { commands } = await prepare(host);
    const codes = readdirSync(commands).map(async (name) => {
      return [name, (await startProcess(path.join(commands, name), []).exited).code];
    });
    expect(Object.fromEntries(await Promise.all(codes))).toEqual({
      "aa-disable": 0,
      "aa-enforce": 0,
      "aa-remove-unknown": 1,
    });
    expect(readFileSync(path.join(host, RULE), "utf8")).toMatch(/peer=runc,\n.*peer=crun,\n$/);
    expect(readdirSync(path.join(host, "abstractions"))).toEqual(["base", "base.d"]);
  });

  test("leaves a host without AppArmor's files as it is", async () => {
    const host = folderOf({});
    await prepare(host);
    expect(readdirSync(host)).toEqual([]);
  });

  test("lets the agent start where the rule cannot be written", async () => {
    const { output } = await prepare(folderOf({ "abstractions/base": "", "abstractions/base.d": "not a folder" }));
    expect(output).toContain("cannot write the signal rule");
  });
});

describe("the clean-up", () => {
  const MANAGED = "## == Managed by KubeArmor == ##";
  const PROFILES = ["kubearmor-a.b", "kubearmor-crashing", "kubearmor-gone", "kubearmor-running"];

  async function cleanUp(listAgeSeconds: number) {
    const root = folderOf({
      ...Object.fromEntries(PROFILES.map((name) => [`apparmor/${name}`, MANAGED])),
      "apparmor/kubearmor-by-hand": "profile kubearmor-by-hand {}",
      "proc/7/attr/current": "kubearmor-running (enforce)\n",
      "proc/8/attr/current": "kubearmor-a_usrbinsource (enforce)\n",
      "proc/9/ended": "",
      named: "kubearmor-crashing",
      "kernel/profiles": [...PROFILES, "kubearmor-gone_usrbinsource", "kubearmor-gone_usrbinsource//child"]
        .map((name) => `${name} (enforce)\n`)
        .join(""),
      "kernel/.remove": "",
    });
    const [APPARMOR_DIR, PROC_DIR, PROFILES_FILE, APPARMORFS_DIR] = ["apparmor", "proc", "named", "kernel"].map(
      (name) => path.join(root, name),
    );
    const written = Date.now() / 1000 - listAgeSeconds;
    utimesSync(PROFILES_FILE!, written, written);
    const { command } = agentPod().containers[0].lifecycle.preStop.exec;
    await run(command, { APPARMOR_DIR, PROC_DIR, PROFILES_FILE, APPARMORFS_DIR });
    const unloaded = readFileSync(path.join(root, "kernel/.remove"), "utf8")
      .split(/(?=kubearmor-)/)
      .filter(Boolean);
    const gone = [...PROFILES, "kubearmor-by-hand"].filter((name) => !existsSync(path.join(APPARMOR_DIR!, name)));
    return { unloaded, gone };
  }

  test("removes only the agent's profiles that no pod names and no process has", async () => {
    expect(await cleanUp(-3600)).toEqual({
      unloaded: ["kubearmor-gone", "kubearmor-gone_usrbinsource"],
      gone: ["kubearmor-gone"],
    });
  });

  test("removes nothing when the list of what pods name is old", async () => {
    expect(await cleanUp(120)).toEqual({ unloaded: [], gone: [] });
  });
});

describe("the sidecar", () => {
  /** Runs `program` with the sidecar's definitions and the variable `given`, and returns its variable `result`. */
  async function evaluate(program: string, given: unknown): Promise<any> {
    const [python, ...args] = agentPod().containers[1].command;
    const folder = folderOf({ "labeller.py": args.pop() });
    const script = [
      "import json, sys",
      `sys.path.insert(0, ${JSON.stringify(folder)})`,
      "from labeller import *",
      "given = json.loads(env['GIVEN'])",
      program,
      "print(json.dumps(result))",
    ];
    const settings = { NODE_NAME: "n0", READY_FILE: path.join(folder, "ready"), UNTRACKED_NAMESPACES: "" };
    const output = await run([python, ...args, script.join("\n")], { ...settings, GIVEN: JSON.stringify(given) });
    return JSON.parse(output.trim().split("\n").at(-1)!);
  }

  const PUBLISH = `
class Server:
    def patch_metadata(self, path, metadata):
        given.update(metadata["labels"])
        return {"metadata": {"labels": given}}
node, result = Node(Server()), []
for enforcer, report in [("apparmor", "a"), ("apparmor", "b"), (None, "b"), ("apparmor", "b")]:
    node.publish(enforcer, report)
    result.append(given.get("${AGENT_RUN_LABEL}"))`;

  test("labels a node of Karpenter's, and no other, anew each time that its agent comes up", async () => {
    const [first, ...later] = await evaluate(PUBLISH, { "karpenter.sh/nodepool": "default" });
    expect(later).toEqual([first, first, expect.stringMatching(/^[0-9a-f]{8}$/)]);
    expect(later[2]).not.toBe(first);
    expect(await evaluate(PUBLISH, {})).toEqual([null, null, null, null]);
  });

  test("heeds the label of an ended loop on the same pods as the controller", async () => {
    const owners = [[], ["apps/v1", "ReplicaSet"], ["batch/v1", "Job"], ["apps.kruise.io/v1", "Job"], ["v1", "Pod"]];
    const pods = owners.map(([apiVersion, kind]) => {
      const ownerReferences = kind ? [{ apiVersion, kind, controller: true }] : [];
      return aPod({}, { name: "a", uid: "a", labels: { [LOOP_LABEL]: LEFT_ALONE }, ownerReferences });
    });
    const spared = [false, false, false, true, true];
    expect(await evaluate("result = [read_pod(pod).compared for pod in given]", pods)).toEqual(spared);
    expect(pods.map(({ metadata }) => endedLoop(metadata))).toEqual(spared);
  });
});
