import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { endedLoop, LEFT_ALONE, LOOP_LABEL } from "../../../sdk/kubearmor/injection/comparing-operators.ts";
import { AGENT_RUN_LABEL } from "../../../sdk/model/enforcer.ts";
import { aPod } from "../../support/controller.ts";
import { installObjects } from "../../support/install-objects.ts";
import { startProcess } from "../../support/processes.ts";
import { evaluate, folderOf, python, SCRIPTS } from "../sidecar/python.ts";

const agentPod = (args = {}) => installObjects(args).find(({ kind }) => kind === "DaemonSet").spec.template.spec;
const mountsOf = (container: any): string[] => container.volumeMounts.map(({ mountPath }: any) => mountPath);

describe("the agent's pod", () => {
  test("shadows the commands that unload profiles, unless unsafeUnloadProfiles is set", () => {
    expect(mountsOf(agentPod().containers[0])).toContain("/usr/local/sbin");
    const unsafe = agentPod({ agent: { unsafeUnloadProfiles: true } });
    expect(mountsOf(unsafe.containers[0])).not.toContain("/usr/local/sbin");
    // Its pods must still be stoppable.
    expect(unsafe.initContainers.map(({ name }: any) => name)).toEqual(["prepare"]);
  });

  test("shows the node's profiles to the sidecar, and to the agent only with unsafeUnloadProfiles", () => {
    const volumesOf = ({ containers }: any) =>
      containers.map(
        ({ volumeMounts }: any) => volumeMounts.find((it: any) => it.mountPath === "/etc/apparmor.d").name,
      );
    expect(volumesOf(agentPod())).toEqual(["agent-profiles", "apparmor"]);
    expect(volumesOf(agentPod({ agent: { unsafeUnloadProfiles: true } }))).toEqual(["apparmor", "apparmor"]);
  });

  test("has no preparation, and a sidecar with no capability, on hosts that never have AppArmor", () => {
    const { initContainers, containers } = agentPod({ environment: "bottlerocket" });
    expect([initContainers, containers[1].securityContext.capabilities]).toEqual([undefined, { drop: ["ALL"] }]);
  });
});

describe("the preparation", () => {
  const RULE = "abstractions/base.d/pulumi-kubearmor";
  async function prepare(host: string, PROFILE_WRITER = "agent") {
    const [commands, own] = [folderOf({}), folderOf({ profile: "rules" })];
    const env = { APPARMOR_DIR: host, COMMANDS_DIR: commands, OFFERS_DIR: `${own}/offered`, PROFILE_WRITER };
    return { commands, own, output: await python([path.join(SCRIPTS, "prepare.py")], env) };
  }

  test("writes a parser that only offers the agent's file, and unloads nothing", async () => {
    const { commands, own } = await prepare(folderOf({}), "sidecar");
    const parser = (flag: string) => startProcess(`${commands}/apparmor_parser`, [flag, `${own}/profile`]).exited;
    expect([(await parser("-R")).code, readdirSync(`${own}/offered`)]).toEqual([0, []]);
    expect([(await parser("-r")).code, readFileSync(`${own}/offered/profile`, "utf8")]).toEqual([0, "rules"]);
  });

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

describe("the sidecar", () => {
  const PUBLISH = `
from node import Node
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

  test("takes itself for the node's last only when no DaemonSet is meant for the node, or its role is gone", async () => {
    const program = `
import types, urllib.error, uninstall
uninstall.RETRY_SECONDS = 0
from uninstall import is_last_agent
def server(answer):
    def get(path, query=None):
        if isinstance(answer, int):
            raise urllib.error.HTTPError(path, answer, "", None, None)
        return {"items": answer, "metadata": {"labels": {"kubernetes.io/os": "linux"}}}
    return types.SimpleNamespace(get=get)
result = [is_last_agent(server(answer)) for answer in given]`;
    const daemonSets = (args = {}) => installObjects(args).filter(({ kind }) => kind === "DaemonSet");
    const [usual] = daemonSets();
    const deleted = { ...usual, metadata: { deletionTimestamp: "now" } };
    const [pool, rest] = daemonSets({ nodePools: [{ name: "gpu", nodeSelector: { gpu: "yes" } }] });
    const staying = [[usual], [deleted, rest], 401, 500];
    const leaving = [[], [deleted], [pool], daemonSets({ agent: { nodeSelector: { other: "yes" } } }), 403];
    expect(await evaluate(program, staying)).toEqual(staying.map(() => false));
    expect(await evaluate(program, leaving)).toEqual(leaving.map(() => true));
  });

  test("heeds the label of an ended loop on the same pods as the controller", async () => {
    const owners = [[], ["apps/v1", "ReplicaSet"], ["batch/v1", "Job"], ["apps.kruise.io/v1", "Job"], ["v1", "Pod"]];
    const pods = owners.map(([apiVersion, kind]) => {
      const ownerReferences = kind ? [{ apiVersion, kind, controller: true }] : [];
      return aPod({}, { name: "a", uid: "a", labels: { [LOOP_LABEL]: LEFT_ALONE }, ownerReferences });
    });
    const spared = [false, false, false, true, true];
    expect(
      await evaluate("from pods import read_pod\nresult = [read_pod(pod).compared for pod in given]", pods),
    ).toEqual(spared);
    expect(pods.map(({ metadata }) => endedLoop(metadata))).toEqual(spared);
  });
});
