import { generateKeyPairSync } from "node:crypto";
import { describe, expect, test } from "vitest";
import { newAuthority } from "../../../components/lifecycle/certificate/issuer.ts";
import { unloadsProfiles } from "../../../components/objects/agent.ts";
import { agentArgs } from "../../../components/settings/agent.ts";
import { closingFeedsWarning, enforcerWarnings, unloadingWarning } from "../../../components/support/agent-warnings.ts";
import { awaitAgentKey, keyProblem } from "../../../sdk/kubearmor/install/agent-key.ts";
import { KERNEL_ANNOTATION } from "../../../sdk/model/enforcer.ts";
import { ENFORCER_LABEL } from "../../../sdk/model/names.ts";
import { selfSigned } from "../../sandbox/certificate.ts";
import { installObjects } from "../../support/install-objects.ts";

const node = (name: string, label: string, report?: object): any => ({
  metadata: {
    name,
    labels: { [ENFORCER_LABEL]: label },
    annotations: report && { [KERNEL_ANNOTATION]: JSON.stringify(report) },
  },
});

describe("the key of the agent's tlsSecret", () => {
  const rsa = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
  const ec = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey;
  const pkcs1 = rsa.export({ type: "pkcs1", format: "pem" }).toString();
  const pkcs8 = rsa.export({ type: "pkcs8", format: "pem" }).toString();

  test("passes as RSA in PKCS#1, with either line ending", () => {
    expect([pkcs1, pkcs1.replaceAll("\n", "\r\n")].map(keyProblem)).toEqual([undefined, undefined]);
  });

  test.each([
    ["PKCS#8", pkcs8, "openssl rsa -traditional"],
    ["ECDSA", ec.export({ type: "sec1", format: "pem" }), "of type ec"],
    ["encrypted", rsa.export({ type: "pkcs1", format: "pem", cipher: "aes-128-cbc", passphrase: "x" }), "unencrypted"],
    ["empty", "", "is missing"],
  ])("is refused when it is %s", (_, pem, wayOut) => {
    expect(keyProblem(pem.toString())).toContain(wayOut);
  });

  test("is waited for while the same update replaces it", async () => {
    const keys = [pkcs8, pkcs1];
    const { certificate } = await newAuthority();
    const cluster: any = {
      get: async () => ({ data: { "tls.crt": btoa(certificate), "tls.key": btoa(keys.shift()!) } }),
    };
    expect(await awaitAgentKey(cluster, { namespace: "kubearmor", name: "ca" }, 60_000)).toBeUndefined();
    expect(keys).toEqual([]);
  });

  test("gets a warning when its CA has less than a year left", async () => {
    const { cert } = await selfSigned();
    const cluster: any = { get: async () => ({ data: { "tls.crt": btoa(cert), "tls.key": btoa(pkcs1) } }) };
    expect(await awaitAgentKey(cluster, { namespace: "kubearmor", name: "ca" }, 0)).toEqual({
      unreadable: false,
      message: expect.stringMatching(/tls.crt that is valid only until \d{4}-.* refuses every client/),
    });
  });
});

describe("the warnings", () => {
  test("name the nodes on which no profile can load, and say why", () => {
    const nodes = [node("kind", "none", { lost: [], fault: "no-tunables" }), node("real", "apparmor", { lost: [] })];
    expect(enforcerWarnings(nodes, false)).toEqual([expect.stringMatching(/confined on kind\. .*tunables\/global/)]);
  });

  test("say what a collector needs only in the update that closes the feeds", () => {
    const warn = (args: object, plainFeeds: boolean) => closingFeedsWarning(agentArgs.parse(args), { plainFeeds });
    expect(warn({}, true)).toContain("the Secret kubearmor/kubearmor-log-certificates");
    expect([warn({}, false), warn({ logTls: false }, true)]).toEqual([undefined, undefined]);
  });

  test("do not count a node whose agent is down as enforcing", () => {
    expect(enforcerWarnings([node("a", "apparmor-pending")], false)).toEqual([expect.stringContaining("No node has")]);
  });

  test("say that enforcement becomes real only where agents that unload profiles serve AppArmor nodes", () => {
    const warn = (label: string, unloading: boolean) =>
      unloadingWarning(agentArgs.parse({}), { nodes: [node("a", label)], unloading });
    expect(warn("apparmor", true)).toContain("makes enforcement real on the AppArmor nodes (a)");
    expect([warn("bpf", true), warn("apparmor", false)]).toEqual([undefined, undefined]);
  });

  test("tell an installed agent that unloads profiles from one that does not", () => {
    const variants = [{}, { agent: { unsafeUnloadProfiles: true } }, { environment: "bottlerocket" }];
    const agents = variants.map((args) => installObjects(args).find(({ kind }) => kind === "DaemonSet"));
    expect(agents.map(unloadsProfiles)).toEqual([false, true, false]);
  });
});
