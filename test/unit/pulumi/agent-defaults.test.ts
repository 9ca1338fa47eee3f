import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { describe, expect, test } from "vitest";
import { revealed, underMocks, unknownOutput } from "./mocked.ts";

const OURS = ["it-log-authority", "it-log-certificates"];

async function install(args: () => object, preview = false, opts?: () => object) {
  const { resources, logs } = await underMocks("KubeArmor", args, preview, opts);
  const named = (type: string) =>
    [...resources.keys()].flatMap((key) => (key.startsWith(`kubernetes:${type} `) ? key.split(" ")[1]! : [])).sort();
  const podOf = (key: string) => revealed(resources.get(`kubernetes:apps/v1:${key}`)).spec.template?.spec;
  return {
    logs,
    secrets: named("core/v1:Secret").filter((name) => name.includes("-log-")),
    classes: named("scheduling.k8s.io/v1:PriorityClass"),
    agent: podOf("DaemonSet it-agent"),
    controller: podOf("Deployment it-controller"),
  };
}

describe("the log feed", () => {
  const own = () => pulumi.output({ tlsSecret: "ca" });

  test.each([
    ["nothing", () => ({}), "kubearmor-log-authority"],
    ["logTls", () => ({ logTls: true }), "kubearmor-log-authority"],
    ["a tlsSecret that resolves to none", () => ({ agent: pulumi.output({}) }), "kubearmor-log-authority"],
    ["a tlsSecret for a relay that is off", () => ({ relay: { tlsSecret: "relay" } }), "kubearmor-log-authority"],
    ["a tlsSecret", () => ({ agent: { tlsSecret: "ca" }, relay: { enabled: true, tlsSecret: "relay" } }), "ca"],
    ["a tlsSecret in an Output", () => ({ agent: own() }), "ca"],
    ["a tlsSecret, and logTls off", () => ({ agent: own(), logTls: false }), "ca"],
    ["logTls off", () => ({ logTls: false }), undefined],
  ])("with %s, has the Secrets and the flag that go together", async (_, args, mounted) => {
    const { secrets, agent } = await install(args);
    expect(agent.volumes.find(({ secret }) => secret)?.secret.secretName).toBe(mounted);
    expect(agent.containers[0].args).toContain(`-tlsEnabled=${mounted !== undefined}`);
    expect(secrets).toEqual(mounted === "kubearmor-log-authority" ? OURS : []);
  });

  test.each([
    [{}, true],
    [{ agent: { tlsSecret: "ca" }, certificate: { certManager: true } }, false],
    [{ logTls: true, certificate: { certManager: true } }, true],
    [{ logTls: false, certificate: { certManager: true } }, false],
  ])("with %j, rendering has keys and a warning: %s", async (args, hasKeys) => {
    const opts = () => ({ provider: new k8s.Provider("yaml", { renderYamlToDirectory: "unused" }) });
    const { secrets, logs } = await install(() => args, false, opts);
    expect([secrets.length > 0, logs.join().includes("rendered with their private keys")]).toEqual([hasKeys, hasKeys]);
  });
});

test("the agent and the controller each have a class of their own, unless the program names another", async () => {
  const classes = async (args: object) => {
    const { classes, agent, controller } = await install(() => args);
    return [classes, agent.priorityClassName, controller.priorityClassName];
  };
  expect(await classes({})).toEqual([["it-agent", "it-controller"], "kubearmor-agent", "kubearmor-controller"]);
  expect(await classes({ agent: { priorityClassName: "a" } })).toEqual([
    ["it-controller"],
    "a",
    "kubearmor-controller",
  ]);
  expect(await classes({ controller: { priorityClassName: "c" } })).toEqual([["it-agent"], "kubearmor-agent", "c"]);
});

test("a preview shows the Secrets and the classes while another argument is unknown", async () => {
  expect(await install(() => ({ clusterName: unknownOutput() }), true)).toMatchObject({
    secrets: OURS,
    classes: ["it-agent", "it-controller"],
  });
});
