import { execFile } from "node:child_process";
import path from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { base64, selfSigned } from "../../sandbox/certificate.ts";
import {
  connectFrom,
  kubeconfigOf,
  mockServer,
  mockSocks,
  mockTunnel,
  ok,
  type Seen,
  serverIdentity,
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

const CASES: [string, (given: Given) => Setup | Promise<Setup>, object][] = [
  ["~/.kube/config", ({ write, entry }) => (write(".kube/config", kubeconfigOf(entry)), {}), token("the-token")],
  ["a BOM and CRLF", savedAs((text) => `\ufeff${text.replaceAll("\n", "\r\n")}`), token("the-token")],
  ["UTF-16", savedAs((text) => Buffer.from(`\ufeff${text}`, "utf16le")), token("the-token")],
  ["UTF-16BE", savedAs((text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16()), token("the-token")],
  ["a second document", savedAs((text) => `---\n${text}---\ncurrent-context: other\n`), token("the-token")],
  ["null, empty and unknown fields", asUser({ token: "t", exec: null, tokenFile: "", colour: 1 }), token("t")],
  ["several files: the first wins", (given) => ({ env: twoFiles(given) }), { ...token("a"), path: "/a/version" }],
  ["another context", (given) => ({ env: twoFiles(given), context: "b" }), { ...token("b"), path: "/b/version" }],
  ["another cluster", (given) => ({ env: twoFiles(given), cluster: "b" }), { ...token("a"), path: "/b/version" }],
  [
    "a given file, over KUBECONFIG",
    (given) => ({ env: twoFiles(given), ...asUser({ token: "t" })(given) }),
    token("t"),
  ],
  [
    "tokenFile beside token",
    (given) => asUser({ token: "old", tokenFile: given.write("token", "new\n") })(given),
    token("new"),
  ],
  ["a token, over a plugin", asUser({ token: "t", exec }), token("t")],
  ["a password", asUser({ username: "a", password: "b:c" }), { authorization: `Basic ${base64("a:b:c")}` }],
  [
    "a client certificate",
    asUser({ "client-certificate-data": base64(client.cert), "client-key-data": base64(client.key) }),
    { clientName: "alice" },
  ],
  [
    "certificates by relative path",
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
    ({ write, entry }) => ({
      kubeconfig: write("config", kubeconfigOf({ server: entry.server, "insecure-skip-tls-verify": true })),
    }),
    token("the-token"),
  ],
  [
    "impersonation",
    asUser({ token: "t", as: "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": { "x.test/y": ["1"] } }),
    { "impersonate-uid": "7", "impersonate-group": "a, b", "impersonate-extra-x.test%2fy": "1" },
  ],
  [
    "a plugin by relative path",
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

const version = ok({ major: "1", minor: "34", gitVersion: "v1.34.0" });

function identityOf({ path, headers, clientName }: Seen) {
  const sent = Object.entries(headers).filter(([name]) => /^(authorization|impersonate-)/.test(name));
  return { path, clientName, ...Object.fromEntries(sent) };
}

test.each(CASES)("%s", async (_name, setUp, expected) => {
  const given = { ...(await mockServer([version])), ...tempFolder() };
  await requestWithBoth(given.root, await setUp(given));
  const [theirs, ours] = [given.seen[0]!, given.seen.at(-1)!];
  expect(ours.headers["user-agent"]).toBe("pulumi-kubearmor");
  expect(identityOf(ours)).toEqual(identityOf(theirs));
  expect(identityOf(ours)).toMatchObject(expected);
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
