// With FULL=1, kubectl is given each case too: the one that the other tests use is older than the policy.
import { execFile } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { portForwarder } from "../../../sdk/cluster/port-forward.ts";
import { connectFrom, kubeconfigOf, mockServer, ok, tempFolder, testClock } from "./mock-server.ts";

const kubectl = process.env.FULL && path.join(await ensureTool("kubectl-kuberc"), "kubectl");

const HEADER = { apiVersion: "kubectl.config.k8s.io/v1beta1", kind: "Preference" };
const policy = (name: string, list?: object[]) =>
  stringify({ ...HEADER, credentialPluginPolicy: name, credentialPluginAllowlist: list });
const allow = (...commands: string[]) =>
  policy(
    "Allowlist",
    commands.map((command) => ({ command })),
  );
const DENY = policy("DenyAll");
const RUNS = "runs";

/** In each text, ROOT stands for the user's home. ROOT/bin is the PATH, and it and ROOT/other hold a `login`. */
interface Case {
  kuberc?: string;
  files?: Record<string, string>;
  env?: Record<string, string>;
  exec?: object;
  /** Where kubectl only warns, and we refuse. */
  kubectlRuns?: true;
}

const CASES: [string, Case, typeof RUNS | RegExp][] = [
  ["no kuberc", {}, RUNS],
  ["an empty one", { kuberc: "" }, RUNS],
  ["one without a policy", { kuberc: stringify({ ...HEADER, aliases: [{ name: "g", command: "get" }] }) }, RUNS],
  [
    "one of the first version",
    { kuberc: stringify({ ...HEADER, apiVersion: "kubectl.config.k8s.io/v1alpha1" }) },
    RUNS,
  ],
  ["empty keys", { kuberc: `${policy("")}credentialPluginAllowlist:\n` }, RUNS],
  ["AllowAll", { kuberc: policy("AllowAll") }, RUNS],
  ["DenyAll", { kuberc: DENY }, /kuberc \S+\.kube.kuberc forbids .*'login'.*DenyAll.*use other credentials/],
  ["DenyAll with a BOM and CRLF", { kuberc: `\ufeff${DENY.replaceAll("\n", "\r\n")}` }, /forbids/],
  [
    "DenyAll after a later version",
    { kuberc: `${policy("AllowAll").replace("v1beta1", "v9")}---\n${DENY}` },
    /forbids/,
  ],
  ["DenyAll before AllowAll", { kuberc: `---\n${DENY}---\n${policy("AllowAll")}` }, /forbids/],
  ["KUBERC=off", { kuberc: DENY, env: { KUBERC: "off" } }, RUNS],
  ["KUBECTL_KUBERC=false", { kuberc: DENY, env: { KUBECTL_KUBERC: "False" } }, RUNS],
  ["KUBERC names a file", { kuberc: allow("login"), files: { rc: DENY }, env: { KUBERC: "ROOT/rc" } }, /rc forbids/],
  ["KUBERC names no file", { env: { KUBERC: "ROOT/absent" } }, /Cannot read the kuberc \S+absent: there is no such/],
  ["listed by name", { kuberc: allow("aws", "login") }, RUNS],
  ["listed under the older key", { kuberc: policy("Allowlist", [{ name: "login" }]) }, RUNS],
  ["listed by path", { kuberc: allow("ROOT/bin/login") }, RUNS],
  ["listed by name, called by relative path", { kuberc: allow("login"), exec: { command: "bin/login" } }, RUNS],
  [
    "listed, and given another PATH",
    { kuberc: allow("login"), exec: { env: [{ name: "PATH", value: "ROOT/other" }] } },
    RUNS,
  ],
  ["not listed", { kuberc: allow("aws") }, /forbids .*not permitted/],
  ["only a namesake is listed", { kuberc: allow("login"), exec: { command: "ROOT/other/login" } }, /not permitted/],
  ["a misspelt policy", { kuberc: policy("denyall") }, /not valid: unknown plugin policy: 'denyall'/],
  ["an empty list", { kuberc: allow() }, /not valid: .*allowlist is empty/],
  ["a list without its policy", { kuberc: policy("", [{ command: "login" }]) }, /not valid: .*allowlist is set/],
  ["broken YAML", { kuberc: `${DENY}aliases: [`, kubectlRuns: true }, /kuberc is not valid YAML at line \d/],
  ["no header", { kuberc: "credentialPluginPolicy: DenyAll", kubectlRuns: true }, /no Preference.*KUBERC=off/],
];

async function arrange(given: Case, user = {}) {
  const { root, write } = tempFolder();
  const { kuberc, files = {}, env, exec }: Case = JSON.parse(JSON.stringify(given).replaceAll("ROOT", root));
  const apiVersion = "client.authentication.k8s.io/v1";
  const mark = path.join(root, "ran");
  for (const token of ["bin", "other"]) {
    const credential = JSON.stringify({ apiVersion, kind: "ExecCredential", status: { token } });
    write(`${token}/login`, `#!/bin/sh\n: > '${mark}'\necho '${credential}'`);
  }
  for (const [name, text] of Object.entries({ ...files, ".kube/kuberc": kuberc }))
    if (text !== undefined) write(name, text);
  const { entry, seen } = await mockServer([ok({ major: "1", minor: "37", gitVersion: "v1.37.0" })]);
  const plugin = { apiVersion, interactiveMode: "Never", command: "login", ...exec };
  return {
    kubeconfig: write("config", kubeconfigOf(entry, { exec: plugin, ...user })),
    host: { home: root, env: { HOME: root, PATH: path.join(root, "bin"), ...env } },
    /** What has happened since the last call. */
    effects() {
      const ran = existsSync(mark);
      rmSync(mark, { force: true });
      return { ran, sent: seen.splice(0).at(-1)?.headers.authorization };
    },
  };
}

const effectsOf = (runs: boolean) => ({ ran: runs, sent: runs ? "Bearer bin" : undefined });

test.each(CASES)("a credential plugin and kuberc: %s", async (_name, given, expected) => {
  const { kubeconfig, host, effects } = await arrange(given);
  const request = (await connectFrom({ kubeconfig }, host)).checkReady();
  if (expected === RUNS) await request;
  else await expect(request).rejects.toMatchObject({ name: "InputError", message: expect.stringMatching(expected) });
  expect(effects()).toEqual(effectsOf(expected === RUNS));

  if (!kubectl) return;
  await promisify(execFile)(kubectl, ["version", `--kubeconfig=${kubeconfig}`], { env: host.env }).catch(() => {});
  expect(effects(), "kubectl").toEqual(effectsOf(given.kubectlRuns ?? expected === RUNS));
});

test("kuberc is not read for credentials that need no plugin", async () => {
  const { kubeconfig, host, effects } = await arrange({ kuberc: "[" }, { token: "written" });
  await (await connectFrom({ kubeconfig }, host)).checkReady();
  expect(effects()).toEqual({ ran: false, sent: "Bearer written" });
});

test("kuberc binds a port forward too", async () => {
  const { kubeconfig, host, effects } = await arrange({ kuberc: DENY });
  const machine = { ...host, serviceAccountDir: host.home, hasTerminal: false, clock: testClock() };
  const forward = portForwarder({ kubeconfig }, new AbortController().signal, machine);
  await expect(forward({ namespace: "shop", name: "web", port: 80 })).rejects.toThrow("forbids");
  expect(effects()).toEqual(effectsOf(false));
});
