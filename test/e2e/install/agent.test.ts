import { generateKeyPairSync } from "node:crypto";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { newLogCertificate } from "../../../components/lifecycle/certificate/issuer.ts";
import { watchAlerts, type Alert } from "../../../sdk/index.ts";
import { keyProblem } from "../../../sdk/install/agent-key.ts";
import { rolloutSettings } from "../../../sdk/model/security-policy/rollout.ts";
import { rollOutPolicies } from "../../../sdk/policies/rollout/entry.ts";
import { AgentFeeds } from "../../sandbox/agent-feeds.ts";
import { AgentMonitor } from "../../sandbox/agent-monitor.ts";
import { startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { NO_APT, podPolicy } from "../../unit/policies/fixtures.ts";
import { on } from "../policies/scene.ts";
import { fails, succeeds } from "./support.ts";

const AGENTS = "/apis/apps/v1/namespaces/kubearmor/daemonsets/kubearmor";

const program = (args: object) => `
  import { Agent } from "pulumi-kubearmor";
  export const { enforcers } = new Agent("armor", ${JSON.stringify(args)});
`;

let sandbox: Sandbox;
let stack: Stack;

beforeAll(async () => {
  sandbox = await startSandbox({
    nodes: [{ name: "real" }, { name: "kind", tunables: false }, { name: "bpf", enforcer: "bpf" }],
  });
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program({}) });
});
afterAll(() => sandbox?.stop());

test.runIf(FULL)("a node that could load no profile is not labelled apparmor, and a warning says why", async () => {
  expect(await succeeds(stack.up())).toMatch(/No pod is confined on kind\. .*lacks tunables\/global/);
  expect((await stack.outputs()).enforcers).toEqual({ real: "apparmor", kind: "none", bpf: "bpf" });
});

test.runIf(FULL)("a tlsSecret whose key the agent cannot read is refused before any agent rolls", async () => {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const key = privateKey.export({ type: "pkcs8", format: "pem" }).toString();
  const stringData = { "tls.crt": "", "tls.key": key };
  await sandbox.apply({ apiVersion: "v1", kind: "Secret", metadata: { name: "ca" }, stringData }, "kubearmor");
  const { metadata } = await sandbox.api.get(AGENTS);

  stack.setProgram(program({ tlsSecret: "ca", readyTimeout: "1s" }));
  const output = await fails(stack.up());
  expect(output).toMatch(/tlsSecret: the Secret kubearmor\/ca .*PKCS#1.*No agent was changed/);
  expect(output).not.toContain(key.split("\n")[1]);
  expect((await sandbox.api.get(AGENTS)).metadata).toMatchObject({
    uid: metadata.uid,
    generation: metadata.generation,
  });
});

test.runIf(FULL)(
  "with logTls, a trial and a listener who may not read the authority's key hear the agents",
  async () => {
    stack.setProgram(program({ logTls: true, maxUnavailable: 3, readyTimeout: "1m" }));
    const output = await succeeds(stack.up());
    const { containers, volumes } = (await sandbox.api.get(AGENTS)).spec.template.spec;
    expect(containers[0].args).toContain("-tlsEnabled=true");
    const { secretName } = volumes.find(({ secret }) => secret).secret;
    const { data } = await sandbox.api.get(`/api/v1/namespaces/kubearmor/secrets/${secretName}`);
    const [ca, caKey] = ["tls.crt", "tls.key"].map((file) => atob(data[file])) as [string, string];
    expect(keyProblem(caKey)).toBeUndefined();
    const state = JSON.stringify(await stack.state());
    expect(output + state).not.toContain("PRIVATE KEY");

    // As an agent does, the feed signs a certificate for itself with the authority that it mounts.
    const feeds = await new AgentFeeds(sandbox).start();
    onTestFinished(() => feeds.stop());
    const own = await newLogCertificate({ certificate: ca, key: caKey }, "kubearmor", ["node"]);
    feeds.tls = { ca, cert: own.certificate, key: own.key };
    const monitor = new AgentMonitor(sandbox, feeds);
    await sandbox.deploy("shop", [deployment("web", { replicas: 1, ...on("bpf") })]);

    const messages: string[] = [];
    await rollOutPolicies(
      { kubeconfig: sandbox.kubeconfig },
      {
        name: "policy/p",
        policies: [podPolicy(NO_APT, "shop", "no-apt")],
        rollout: rolloutSettings.parse({ trial: "200ms", bake: "0s" }),
        say: (message) => void messages.push(message),
      },
    );
    expect(messages).toContain("The trial is clean.");

    const { kubeconfig } = await sandbox.user("listener", [
      { apiGroups: [""], resources: ["pods"], verbs: ["list", "watch"] },
      { apiGroups: [""], resources: ["pods/portforward"], verbs: ["get", "create"] },
      { apiGroups: [""], resources: ["secrets"], resourceNames: ["kubearmor-log-certificates"], verbs: ["get"] },
    ]);
    const [alerts, stop] = [[] as Alert[], new AbortController()];
    const listening = watchAlerts({ kubeconfig, signal: stop.signal, onAlert: (alert) => alerts.push(alert) });
    await waitFor("an alert", async () => {
      await monitor.act(sandbox.pods("shop", "web")[0], { run: "/usr/bin/apt" });
      return alerts.length > 0;
    });
    stop.abort();
    await listening;
    expect(alerts[0]).toMatchObject({ target: "/usr/bin/apt", action: "Block", node: "bpf" });
  },
);
