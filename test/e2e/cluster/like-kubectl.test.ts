import { execFile } from "node:child_process";
import path from "node:path";
import { isDeepStrictEqual, promisify } from "node:util";
import { CoreV1Api, KubeConfig, makeInformer, VersionApi } from "@kubernetes/client-node";
import { expect, onTestFinished, test, vi } from "vitest";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { RESOURCES } from "../../../sdk/model/cluster.ts";
import { base64, selfSigned } from "../../sandbox/certificate.ts";
import {
  type Answer,
  connectFrom,
  hangUp,
  kubeconfigOf,
  mockServer,
  mockSocks,
  mockTunnel,
  ok,
  plain,
  type Seen,
  serverIdentity,
  status,
  tempFolder,
} from "../../unit/cluster/mock-server.ts";

type Given = Awaited<ReturnType<typeof mockServer>> & ReturnType<typeof tempFolder>;
type Setup = { kubeconfig?: string; context?: string; cluster?: string; env?: Record<string, string> };

const kubectl = path.join(await ensureTool("kubectl"), "kubectl");
const client = await selfSigned("alice");
const named = await selfSigned("api.example.test");
const token = (value: string) => ({ authorization: `Bearer ${value}` });
const asUser =
  (user: object) =>
  ({ write, entry }: Given) => ({ kubeconfig: write("config", kubeconfigOf(entry, user)) });
const savedAs =
  (encode: (text: string) => string | Buffer) =>
  ({ write, entry }: Given) => ({ kubeconfig: write("config", encode(kubeconfigOf(entry))) });

/** Its token is what it was told, so that both clients must tell it the same. */
const ECHO_PLUGIN = `#!${process.execPath}
const { apiVersion, kind, spec } = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
const told = [spec.interactive, process.argv.slice(2), process.env.REGION, process.env.OUTER, spec.cluster?.config,
  spec.cluster?.server.length > 0, spec.cluster?.["certificate-authority-data"].length > 0];
console.log(JSON.stringify({ apiVersion, kind, status: { token: JSON.stringify(told) } }));`;
const exec = { apiVersion: "client.authentication.k8s.io/v1", interactiveMode: "IfAvailable", command: "./absent" };

function twoFiles({ write, entry }: Given) {
  const first = write("a/config", kubeconfigOf({ ...entry, server: `${entry.server}/a` }, { token: "a" }, "a"));
  const second = write(
    "b/config",
    kubeconfigOf({ ...entry, server: `${entry.server}/b` }, { tokenFile: "token" }, "b"),
  );
  const rival = write("c/config", kubeconfigOf(entry, { token: "rival" }, "a"));
  write("b/token", "b");
  return { KUBECONFIG: ["", `${first}.absent`, write("empty", ""), first, second, rival].join(path.delimiter) };
}

/** What @kubernetes/client-node does by itself with the same files. Should these all turn to SAME, it can take over. */
const [SAME, FAILS, OTHER] = ["does the same", "fails", "sends something else"];

const CASES: [string, string, (given: Given) => Setup | Promise<Setup>, object][] = [
  ["~/.kube/config", SAME, ({ write, entry }) => (write(".kube/config", kubeconfigOf(entry)), {}), token("the-token")],
  ["a BOM and CRLF", SAME, savedAs((text) => `\ufeff${text.replaceAll("\n", "\r\n")}`), token("the-token")],
  ["UTF-16", FAILS, savedAs((text) => Buffer.from(`\ufeff${text}`, "utf16le")), token("the-token")],
  ["UTF-16BE", FAILS, savedAs((text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16()), token("the-token")],
  ["a second document", FAILS, savedAs((text) => `---\n${text}---\ncurrent-context: other\n`), token("the-token")],
  ["null, empty and unknown fields", SAME, asUser({ token: "t", exec: null, tokenFile: "", colour: 1 }), token("t")],
  [
    "several files: the first wins",
    FAILS,
    (given) => ({ env: twoFiles(given) }),
    { ...token("a"), path: "/a/version" },
  ],
  [
    "two plain files: the first wins",
    OTHER,
    ({ write, entry }) => {
      const files = ["a", "b"].map((name) => write(name, kubeconfigOf(entry, { token: name }, name)));
      return { env: { KUBECONFIG: files.join(path.delimiter) } };
    },
    token("a"),
  ],
  [
    "another context",
    FAILS,
    (given) => ({ env: twoFiles(given), context: "b" }),
    { ...token("b"), path: "/b/version" },
  ],
  [
    "another cluster",
    FAILS,
    (given) => ({ env: twoFiles(given), cluster: "b" }),
    { ...token("a"), path: "/b/version" },
  ],
  [
    "a given file, over KUBECONFIG",
    SAME,
    (given) => ({ env: twoFiles(given), ...asUser({ token: "t" })(given) }),
    token("t"),
  ],
  [
    "tokenFile beside token",
    OTHER,
    (given) => asUser({ token: "old", tokenFile: given.write("token", "new\n") })(given),
    token("new"),
  ],
  ["tokenFile", OTHER, (given) => asUser({ tokenFile: given.write("token", "t\n") })(given), token("t")],
  ["a token, over a plugin", FAILS, asUser({ token: "t", exec }), token("t")],
  ["a password", SAME, asUser({ username: "a", password: "b:c" }), { authorization: `Basic ${base64("a:b:c")}` }],
  [
    "a client certificate",
    SAME,
    asUser({ "client-certificate-data": base64(client.cert), "client-key-data": base64(client.key) }),
    { clientName: "alice" },
  ],
  [
    "certificates by relative path",
    SAME,
    ({ write, entry }) => {
      write("pki/ca", serverIdentity.cert.replaceAll("\n", "\r\n"));
      write("etc/cert", client.cert);
      write("etc/key", client.key);
      const cluster = { server: entry.server, "certificate-authority": "../pki/ca" };
      return {
        kubeconfig: write("etc/config", kubeconfigOf(cluster, { "client-certificate": "cert", "client-key": "key" })),
      };
    },
    { clientName: "alice" },
  ],
  [
    "insecure-skip-tls-verify",
    SAME,
    ({ write, entry }) => ({
      kubeconfig: write("config", kubeconfigOf({ server: entry.server, "insecure-skip-tls-verify": true })),
    }),
    token("the-token"),
  ],
  [
    "impersonation",
    OTHER,
    asUser({ token: "t", as: "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": { "x.test/y": ["1"] } }),
    { "impersonate-uid": "7", "impersonate-group": "a, b", "impersonate-extra-x.test%2fy": "1" },
  ],
  [
    "a plugin by relative path",
    FAILS,
    ({ write, entry }) => {
      write("etc/bin/plugin", ECHO_PLUGIN);
      const extensions = [{ name: "client.authentication.k8s.io/exec", extension: { audience: "x" } }];
      const fields = { command: "bin/plugin", args: ["a b", "", "$HOME"], env: [{ name: "REGION", value: "eu" }] };
      const user = { exec: { ...exec, ...fields, provideClusterInfo: true } };
      return { kubeconfig: write("etc/config", kubeconfigOf({ ...entry, extensions }, user)), env: { OUTER: "o" } };
    },
    token('[false,["a b","","$HOME"],"eu","o",{"audience":"x"},true,true]'),
  ],
];

/** Makes one request with kubectl, then the same with the client. */
async function requestWithBoth(home: string, { env: variables, ...connection }: Setup) {
  const env = { PATH: process.env.PATH, HOME: home, ...variables };
  const flags = Object.entries(connection).map(([name, value]) => `--${name}=${value}`);
  await promisify(execFile)(kubectl, [...flags, "version"], { env });
  await (await connectFrom(connection, { env, home })).serverTime();
}

const version = plain(200, JSON.stringify({ major: "1", minor: "34", gitVersion: "v1.34.0" }), {
  "content-type": "application/json",
});

function identityOf({ path, headers, clientName }: Seen) {
  const sent = Object.entries(headers).filter(([name]) => /^(authorization|impersonate-)/.test(name));
  return { path, clientName, ...Object.fromEntries(sent) };
}

/** The library reads this process's own variables. */
function libraryConfig({ root, entry }: Given, { env, kubeconfig, context }: Setup) {
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const [name, value] of Object.entries({ HOME: root, KUBECONFIG: undefined, ...env })) vi.stubEnv(name, value);
  const config = new KubeConfig();
  if (kubeconfig) config.loadFromFile(kubeconfig);
  else config.loadFromDefault();
  if (context) config.setCurrentContext(context);
  // Where it finds no cluster, it makes one up.
  if (!config.getCurrentCluster()?.server.startsWith(entry.server)) throw new Error("It chose another server.");
  return config;
}

async function verdictOnLibrary(given: Given, setup: Setup) {
  try {
    await libraryConfig(given, setup).makeApiClient(VersionApi).getCode();
  } catch {
    return FAILS;
  }
  const sent = identityOf(given.seen.at(-1)!);
  return isDeepStrictEqual({ ...sent, path: sent.path.replace(/\/$/, "") }, identityOf(given.seen[0]!)) ? SAME : OTHER;
}

test.each(CASES)("%s, where the library %s", async (_name, library, setUp, expected) => {
  const given = { ...(await mockServer([version])), ...tempFolder() };
  const setup = await setUp(given);
  await requestWithBoth(given.root, setup);
  const [theirs, ours] = [given.seen[0]!, given.seen.at(-1)!];
  expect(ours.headers["user-agent"]).toBe("pulumi-kubearmor");
  expect(identityOf(ours)).toEqual(identityOf(theirs));
  expect(identityOf(ours)).toMatchObject(expected);
  expect(await verdictOnLibrary(given, setup)).toBe(library);
});

const podNamed = (name: string, spec = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { namespace: "default", name, uid: name },
  spec,
});
const page = (items: object[], metadata = {}) =>
  ok({ apiVersion: "v1", kind: "PodList", metadata: { resourceVersion: "1", ...metadata }, items });
const [A, B, NEWER] = [podNamed("a"), podNamed("b"), podNamed("a", { fieldOfNextYear: true })];
const DISCOVERY = {
  "/api": { versions: ["v1"] },
  "/apis": { groups: [] },
  "/api/v1": { groupVersion: "v1", resources: [{ name: "pods", kind: "Pod", namespaced: true, verbs: ["list"] }] },
};

/** A server for one client, which gives these answers in turn to the requests for pods. */
async function podServer(answers: Answer[], user?: object) {
  const left = [...answers];
  const server = await mockServer([
    (response, seen) => {
      const discovery = DISCOVERY[seen.path];
      response.setHeader("content-type", "application/json");
      const answer = discovery ? ok(discovery) : seen.path.includes("/pods") ? left.shift() : status(404, "absent");
      answer?.(response, seen);
    },
  ]);
  const given = { ...server, ...tempFolder() };
  return { ...given, kubeconfig: given.write("config", kubeconfigOf(server.entry, user)) };
}

test.each<[string, string, Answer[], object[]]>([
  ["a list of one page", SAME, [page([A, B])], [A, B]],
  ["a list of two pages", "stops at the first", [page([A], { continue: "b" }), page([B])], [A, B]],
  ["a field that is newer than the client", "drops it", [page([NEWER])], [NEWER]],
  ["a 429 with Retry-After", FAILS, [plain(429, "Too many requests", { "retry-after": "1" }), page([A])], [A]],
  ["a connection that is cut", FAILS, [hangUp, page([A])], [A]],
])("%s, where the library %s", async (_name, library, answers, expected) => {
  const [first, second, third] = [await podServer(answers), await podServer(answers), await podServer(answers)];
  const flags = [`--kubeconfig=${first.kubeconfig}`, "--output=json"];
  const { stdout } = await promisify(execFile)(kubectl, ["get", "pods", ...flags], { env: { HOME: first.root } });
  expect(JSON.parse(stdout).items).toEqual(expected);
  expect(await (await connectFrom({ kubeconfig: second.kubeconfig })).list(RESOURCES.Pod)).toEqual(expected);

  const api = libraryConfig(third, { kubeconfig: third.kubeconfig }).makeApiClient(CoreV1Api);
  const listed = await api.listPodForAllNamespaces({ limit: 500 }).then(
    ({ items }) => items,
    () => FAILS,
  );
  expect(listed).toEqual({ [SAME]: expected, [FAILS]: FAILS }[library] ?? [A]);
});

// kubectl has no part here: its watch ends with its connection.
test("a watch goes on after its connection is cut, where the library's informer stops", async () => {
  const added: Answer = (response) => response.write(`${JSON.stringify({ type: "ADDED", object: B })}\n`);
  const [first, second] = [await podServer([page([A]), hangUp, added]), await podServer([page([A]), hangUp, added])];
  const handler = { set: vi.fn(), delete: vi.fn(), fail: vi.fn() };
  await (await connectFrom({ kubeconfig: first.kubeconfig })).watch(RESOURCES.Pod, {}, handler);
  await vi.waitFor(() => expect(handler.set.mock.calls).toEqual([[A], [B]]), { timeout: 30_000 });

  const config = libraryConfig(second, { kubeconfig: second.kubeconfig });
  const informer = makeInformer(config, "/api/v1/pods", () =>
    config.makeApiClient(CoreV1Api).listPodForAllNamespaces(),
  );
  onTestFinished(() => informer.stop());
  await new Promise((stopped) => (informer.on("error", stopped), informer.start()));
  expect(informer.list()).toEqual([A]);
});

test("a log is read as the impersonated groups, where the library by itself sends none", async () => {
  const groups: unknown[] = [];
  const log: Answer = (response) => {
    groups.push(response.req.headersDistinct["impersonate-group"]);
    response.setHeader("content-type", "text/plain").end("the end\n");
  };
  const given = await podServer([log, log], { token: "t", as: "zoe", "as-groups": ["a", "b"] });
  const cluster = await connectFrom({ kubeconfig: given.kubeconfig });
  const pod = { namespace: "shop", name: "web" };
  expect(await cluster.readLog(pod, { container: "app", lines: 5, previous: true })).toBe("the end\n");
  await libraryConfig(given, { kubeconfig: given.kubeconfig }).makeApiClient(CoreV1Api).readNamespacedPodLog(pod);
  expect(groups).toEqual([["a", "b"], undefined]);
});

test.each([false, true])("tls-server-name, through a proxy-url: %s", async (proxied) => {
  const { entry, port, seen } = await mockServer([version], named);
  const tunnel = await mockTunnel(port);
  const { root, write } = tempFolder();
  const proxy = proxied ? { "proxy-url": `http://me:p%40ss@${tunnel.address}` } : {};
  const kubeconfig = write("config", kubeconfigOf({ ...entry, ...proxy, "tls-server-name": "api.example.test" }));
  await requestWithBoth(root, { kubeconfig });
  expect(seen.map(({ headers }) => headers.authorization)).toEqual(["Bearer the-token", "Bearer the-token"]);
  const asked = { target: `127.0.0.1:${port}`, authorization: `Basic ${base64("me:p@ss")}` };
  expect(tunnel.asked).toEqual(proxied ? [asked, asked] : []);
});

test("a SOCKS5 proxy-url, with a client certificate", async () => {
  const { entry, port, seen } = await mockServer([version]);
  const socks = await mockSocks(port);
  const { root, write } = tempFolder();
  const cluster = { ...entry, "proxy-url": `socks5://127.0.0.1:${socks.port}` };
  const user = { "client-certificate-data": base64(client.cert), "client-key-data": base64(client.key) };
  await requestWithBoth(root, { kubeconfig: write("config", kubeconfigOf(cluster, user)) });
  expect(seen.map(({ clientName }) => clientName)).toEqual(["alice", "alice"]);
  expect(socks.sockets).toHaveLength(2);
});

test("a path with ~, a list of paths and contents, which Pulumi's provider also takes", async () => {
  const { entry, seen } = await mockServer();
  const { root, write } = tempFolder();
  const file = write("my config", kubeconfigOf(entry));
  for (const kubeconfig of ["~/my config", `${file}.absent${path.delimiter}${file}`, kubeconfigOf(entry)]) {
    await (await connectFrom({ kubeconfig }, { home: root })).checkReady();
  }
  expect(seen.map(({ headers }) => headers.authorization)).toEqual(Array(3).fill("Bearer the-token"));
});
