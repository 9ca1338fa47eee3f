// The real feed and its real client, over TLS. Records come from the test, and /proc is a folder.
import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { createInterface } from "node:readline";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { newLogAuthority, newLogCertificate } from "../../../components/lifecycle/certificate/issuer.ts";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { type KernelAudit, streamKernel } from "../../../sdk/kubearmor/feeds/kernel.ts";
import type { ClientTls } from "../../../sdk/kubearmor/feeds/tls.ts";
import type { Alert, Missed } from "../../../sdk/model/alert.ts";
import { waitFor } from "../../support/wait.ts";
import { aPolicy, folderOf, podWith, SCRIPTS } from "./python.ts";

const SIDECAR = `
import json, sys, threading, types
import apparmor, events, feed, pods, policies, processes, profiles
given, kernel = json.loads(input()), set()

def run_parser(action, file, seconds=0):
    if 'audit "/refused' in file.read_text():
        raise apparmor.ParserError("syntax error")
    kernel.add(given["profile"])

apparmor.run_parser, profiles.loaded_profiles, feed.BATCH_SECONDS = run_parser, lambda: set(kernel), 0.02
watch = types.SimpleNamespace(items={pod.uid: pod for pod in map(pods.read_pod, given["pods"])}, current=True)
watch.changed = types.SimpleNamespace(set=lambda: writer.reconcile(), is_set=lambda: False)
writer = profiles.Profiles(None, watch)
writer.policies[0].items = {policy.uid: policy for policy in map(policies.read_policy, given["policies"])}
log = types.SimpleNamespace(overruns=0, is_heard=lambda: True)
heard = events.Events(lambda: writer.state, watch, processes.Processes())
print(json.dumps(feed.Feed(log, heard, writer).address()), flush=True)
for line in sys.stdin:
    if line == "overrun\\n":
        log.overruns += 1
    else:
        heard.hear(line)`;

const WEB = "kubearmor-shop_web_app_0a";
const LAST = "/the/last";
const PROGRAMS: KernelAudit = { policies: [], everything: [{ namespace: "shop", kinds: ["process"] }] };
let [trusted, foreign] = [] as ClientTls[];
let TLS_DIR: string;

beforeAll(async () => {
  const [own, other] = await Promise.all([newLogAuthority(), newLogAuthority()]);
  const clients = await Promise.all([own, other].map((authority) => newLogCertificate(authority, "client")));
  const ca = Buffer.from(own.certificate);
  [trusted, foreign] = clients.map(({ certificate, key }) => ({
    ca,
    cert: Buffer.from(certificate),
    key: Buffer.from(key),
  }));
  TLS_DIR = folderOf({ "ca.crt": own.certificate, "ca.key": own.key });
});

function pod(name: string) {
  const status = { containerStatuses: [{ name: "app", containerID: name.repeat(64), state: { running: {} } }] };
  const { metadata, spec } = podWith(name, WEB, { metadata: { uid: `uid-${name}` } });
  const readinessProbe = { exec: { command: ["check.sh", "--ready"] } };
  const lifecycle = { preStop: { exec: { command: ["sh", "-c", "nginx -s quit"] } } };
  return { metadata, status, spec: { containers: [{ ...spec.containers[0], readinessProbe, lifecycle }] } };
}

/** In pod b, under the systemd driver. */
const inProc = (pid: number, { parent = 2, session = pid, terminal = 0, inner = pid, command = "" }) => ({
  [`${pid}/stat`]: `${pid} (a) b) S ${parent} ${pid} ${session} ${terminal} -1`,
  [`${pid}/cgroup`]: `0::/kubepods-poduid_b.slice/cri-containerd-${"b".repeat(64)}.scope\n`,
  [`${pid}/status`]: `Name:\ta\nNSpid:\t${pid}\t${inner}\n`,
  [`${pid}/cmdline`]: `${command.replaceAll(" ", "\0")}\0`,
});

const PROC = {
  ...{ "2/stat": "2 (shim) S 1 2 2 0 -1", "2/cgroup": "0::/system.slice/containerd.service\n" },
  ...inProc(10, { inner: 1 }),
  ...inProc(11, { parent: 10, session: 10 }),
  ...inProc(20, { command: "/bin/sh /usr/bin/check.sh --ready" }),
  ...inProc(21, { parent: 20, session: 20 }),
  ...inProc(30, { command: "nginx -s quit" }),
  ...inProc(40, { command: "sh -c dpkg" }),
  ...inProc(50, { terminal: 34816 }),
  // A kubelet that makes no cgroups for pods.
  ...{ ...inProc(70, { inner: 1 }), "70/cgroup": `0::/k8s.io/${"a".repeat(64)}` },
  ...inProc(60, { parent: 10, session: 41 }),
};

const record = (operation: string, name: string, mask: string, pid = 11) =>
  `audit(1.0:1): apparmor="AUDIT" operation="${operation}" class="file" profile="${WEB}" name="${name}" pid=${pid} comm="sh" requested_mask="${mask}" fsuid=0 ouid=1`;
const exec = (name: string, pid?: number) => record("exec", name, "x", pid);
const denial = (name: string) => `${exec(name).replace("AUDIT", "DENIED")} denied_mask="x"`;

async function startSidecar(policies: object[] = []) {
  const folders = { APPARMOR_DIR: folderOf({}), OFFERS_DIR: folderOf({}), PROC_DIR: folderOf(PROC), TLS_DIR };
  const env = { ...folders, PYTHONPATH: SCRIPTS, POD_NAMESPACE: "", UNTRACKED_NAMESPACES: "", HOST_POLICIES: "false" };
  const python = path.join(await ensureTool("python"), "python3");
  const child = spawn(python, ["-B", "-c", SIDECAR], { env, stdio: ["pipe", "pipe", "inherit"] });
  const stop = new AbortController();
  onTestFinished(() => void (stop.abort(), child.kill()));
  child.stdin.write(`${JSON.stringify({ profile: WEB, pods: [pod("a"), pod("b")], policies })}\n`);
  const kernel = JSON.parse((await once(createInterface(child.stdout), "line"))[0]);

  /** `opened` gives why it ended, if it did so first. */
  function listen(audit: KernelAudit, { tls, key }: { tls?: ClientTls; key?: string } = { tls: trusted }) {
    const heard = { alerts: [] as Alert[], missed: [] as Missed[] };
    const opened = new Promise<string | void>((resolve) => {
      const source: any = { id: "node n", node: "n", kernel: { ...kernel, ...(key && { key }) } };
      const forward = async () => ({ port: kernel.port, failure: () => undefined, close() {} });
      const handlers = {
        onAlert: (it: Alert) => heard.alerts.push(it),
        onMissed: (it: Missed) => heard.missed.push(it),
      };
      streamKernel({ forward, source, tls, audit, handlers, signal: stop.signal, onOpen: resolve }).then(resolve);
    });
    return { ...heard, opened };
  }

  async function hear(listener: ReturnType<typeof listen>, records: string[]): Promise<Alert[]> {
    expect(await listener.opened).toBeUndefined();
    child.stdin.write([...records, denial(LAST), ""].join("\n"));
    await waitFor("the last record", () => listener.alerts.at(-1)?.target === LAST);
    return listener.alerts.slice(0, -1);
  }
  return { listen, hear };
}

const auditing = (name: string, section: string, rule: object) =>
  aPolicy(name, { [section]: { matchPaths: [rule] }, action: "Audit" });

test("a listener needs a certificate of the authority and the receipt's key", async () => {
  const { listen } = await startSidecar();
  const ways = [{}, { tls: foreign }, { tls: trusted, key: "guess" }, { tls: trusted }];
  expect(await Promise.all(ways.map((way) => listen({}, way).opened))).toEqual([
    expect.any(String),
    expect.any(String),
    "its key is not the one in the sidecar's receipt",
    undefined,
  ]);
});

test("each listener gets what its own policies name, and every denial", async () => {
  const { listen, hear } = await startSidecar([
    auditing("trial-1", "file", { path: "/proc/1/status" }),
    auditing("trial-2", "file", { path: "/etc/passwd", readOnly: true }),
  ]);
  const [first, second] = [listen({ policies: ["*-1"] }), listen({ policies: ["*-2"] })];
  await second.opened;
  const reads = ["/proc/1/status", "/etc/passwd"].map((file) => record("open", file, "r"));
  const records = [...reads, record("getattr", "/proc/1/status", "r"), record("open", "/etc/passwd", "wc"), exec("/x")];
  expect(await hear(first, records)).toEqual([
    {
      ...{ time: expect.any(String), node: "n", namespace: "shop", pod: "b", container: "app", policy: "trial-1" },
      ...{ action: "Audit", result: "Passed", operation: "File", data: "flags=O_RDONLY", program: "sh" },
      ...{ target: "/proc/1/status", resource: "/proc/1/status" },
      kernel: { profile: WEB, pods: ["b"], count: 1, pid: 11, origin: "main", owner: false },
    },
  ]);
  await waitFor("the second to have all", () => second.alerts.length >= 2);
  expect(second.alerts).toMatchObject([
    { target: "/etc/passwd", data: "flags=O_WRONLY" },
    { target: LAST, action: "Block", result: "Permission denied" },
  ]);
});

test("tells how each process came into its container, and names every candidate for one that is gone", async () => {
  const { listen, hear } = await startSidecar();
  const pids = [10, 11, 21, 30, 40, 50, 70, 60, 99];
  const alerts = await hear(
    listen(PROGRAMS),
    pids.map((pid) => exec(`/bin/${pid}`, pid)),
  );
  const origins = ["main", "main", "spec", "spec", "exec", "terminal", "main", undefined, undefined];
  expect(alerts.map(({ kernel }) => kernel!.origin)).toEqual(origins);
  expect(alerts.slice(-3).map(({ pod }) => pod)).toEqual(["a", "b", undefined]);
  expect(alerts.at(-1)!.kernel!.pods).toEqual(["a", "b"]);
  expect(JSON.stringify(alerts)).not.toMatch(/--ready|quit|dpkg/);
});

test("folds repeats and counts each, and tells of an overrun", async () => {
  const { listen, hear } = await startSidecar();
  const listener = listen(PROGRAMS);
  const alerts = await hear(listener, ["overrun", ...Array<string>(10_000).fill(exec("/bin/ls"))]);
  expect(alerts.reduce((sum, { kernel }) => sum + kernel!.count, 0)).toBe(10_000);
  expect(alerts.length).toBeLessThan(5000);
  await waitFor("the loss", () => listener.missed.length > 0);
  expect(listener.missed).toMatchObject([{ source: "node n", feed: "kernel", reason: "lost" }]);
});

test("names the pods of a profile whose audit the parser refuses, before it counts as open", async () => {
  const { listen } = await startSidecar([auditing("a", "process", { path: "/refused" })]);
  const { opened, missed } = listen({});
  expect(await opened).toBeUndefined();
  expect(missed).toMatchObject(["a", "b"].map((pod) => ({ reason: "unaudited", namespace: "shop", pod })));
});
