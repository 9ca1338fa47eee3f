import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { proxyFor } from "../../../sdk/cluster/proxy.ts";
import { base64, selfSigned } from "../../sandbox/certificate.ts";
import { connectFrom, failureOf, kubeconfigOf, mockServer, serverIdentity, tempFolder } from "./mock-server.ts";

const stranger = await selfSigned("stranger");

// What a valid kubeconfig means is compared with kubectl in test/e2e/cluster.

describe("a wrong kubeconfig is explained, and no secret is quoted", () => {
  const SECRET = "s3cr3tXYZ";
  const token = { token: SECRET };
  const pair = { "client-certificate-data": base64(serverIdentity.cert) };

  test.each<[string, (entry: object) => string, string]>([
    ["bad YAML", () => `users:\n- user:\n    token: "${SECRET}\n   x: [`, "not valid YAML at line"],
    ["an unknown alias", () => `users:\n- user:\n    token: *${SECRET}\n`, "not valid YAML"],
    ["an unknown tag", () => `users:\n- user:\n    token: !${SECRET} x\n`, "has no clusters"],
    ["newlines lost", (entry) => kubeconfigOf(entry, token).replaceAll("\n", " "), "not valid YAML at line 1"],
    ["base64 of one", (entry) => base64(kubeconfigOf(entry, token)), "(not shown, in case it is a credential)"],
    ["a token in its place", () => SECRET, "(not shown, in case it is a credential)"],
    ["text in its place", () => `${SECRET}\n${SECRET}`, "expected object"],
    ["a missing file", () => "/absent/kubeconfig", "/absent/kubeconfig: there is no such file"],
    ["a folder", () => "~", "it is a folder"],
    ["only comments", () => "# nothing\n# here", "has no clusters"],
    ["a wrong type", (entry) => kubeconfigOf(entry, { token: [SECRET] }), "users[0].user.token"],
    ["no current context", (entry) => kubeconfigOf(entry).replace(/current-context.*/, ""), 'it has "main"'],
    ["a missing user", (entry) => kubeconfigOf(entry).replace("user: main", "user: x"), 'has no user "x"'],
    ["no server", () => kubeconfigOf({}), 'cluster "main" has no valid server'],
    ["a bad server", () => kubeconfigOf({ server: `https://me:${SECRET}@` }), "has no valid server"],
    ["a bad proxy", (entry) => kubeconfigOf({ ...entry, "proxy-url": `ftp://me:${SECRET}@127.0.0.1` }), "proxy-url"],
    ["two kinds of trust", (entry) => kubeconfigOf({ ...entry, "insecure-skip-tls-verify": true }), "Remove one"],
    ["a token of two lines", (entry) => kubeconfigOf(entry, { token: `${SECRET}\nx` }), "not one line"],
    ["a token as tokenFile", (entry) => kubeconfigOf(entry, { tokenFile: SECRET }), "tokenFile: there is no such"],
    ["a key as its file", (entry) => kubeconfigOf(entry, { "client-key": SECRET }), "client-key file"],
    ["a key that is not PEM", (entry) => kubeconfigOf(entry, { "client-key-data": SECRET }), "not PEM in base64"],
    ["no key", (entry) => kubeconfigOf(entry, pair), "no key"],
    [
      "another certificate's key",
      (entry) => kubeconfigOf(entry, { ...pair, "client-key-data": base64(stranger.key) }),
      "Check that they match",
    ],
    [
      "a retired auth-provider",
      (entry) => kubeconfigOf(entry, { "auth-provider": { name: "gcp", config: { "access-token": SECRET } } }),
      "Use an exec plugin",
    ],
  ])("%s", async (_name, make, expected) => {
    const server = await mockServer();
    const kubeconfig = make(server.entry);
    const error = await failureOf(connectFrom({ kubeconfig }).then((cluster) => cluster.checkReady()));
    expect(error).toMatchObject({ name: "InputError", message: expect.stringContaining(expected) });
    expect(inspect(error)).not.toContain(SECRET);
    if (!kubeconfig.includes("/absent") && kubeconfig.length > 20) expect(inspect(error)).not.toContain(kubeconfig);
    expect(server.seen).toEqual([]);
  });

  test("a proxy that is down is named without its password", async () => {
    const [server, proxy] = [await mockServer(), await mockServer()];
    proxy.stop();
    const kubeconfig = kubeconfigOf({ ...server.entry, "proxy-url": `http://me:${SECRET}@127.0.0.1:${proxy.port}` });
    const error = await failureOf((await connectFrom({ kubeconfig })).checkReady());
    expect(error.message).toContain(`through the proxy 127.0.0.1:${proxy.port} is unreachable`);
    expect(inspect(error)).not.toContain(SECRET);
  });
});

describe("without a kubeconfig", () => {
  async function insidePod() {
    const server = await mockServer();
    const account = tempFolder();
    account.write("token", "of-the-pod");
    account.write("ca.crt", serverIdentity.cert);
    const env = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: `${server.port}` };
    return { server, host: { env, serviceAccountDir: account.root } };
  }

  test("there is no default server", async () => {
    await expect(connectFrom({})).rejects.toThrow("No cluster is configured in ~/.kube/config");
    await expect(connectFrom({}, { env: { KUBECONFIG: "/absent" } })).rejects.toThrow("that KUBECONFIG names");
  });

  test("a pod uses its service account", async () => {
    const { server, host } = await insidePod();
    await (await connectFrom({}, host)).checkReady();
    expect(server.seen[0]!.headers.authorization).toBe("Bearer of-the-pod");
  });

  test("a pod that asked for another cluster never gets its own", async () => {
    const { host } = await insidePod();
    for (const connection of [{ context: "prod" }, { kubeconfig: tempFolder().write("empty", "") }]) {
      await expect(connectFrom(connection, host)).rejects.toMatchObject({ name: "InputError" });
    }
  });
});

test.each([
  ["https://api.example.test", "", true],
  ["http://api.example.test", "", false],
  ["https://localhost:6443", "", false],
  ["https://127.0.0.2:6443", "", false],
  ["https://[::1]:6443", "", false],
  ["https://api.example.test", "*", false],
  ["https://api.example.test", "other.test, EXAMPLE.test", false],
  ["https://api.example.test", "*.example.test", false],
  ["https://example.test", ".example.test", true],
  ["https://badexample.test", "example.test", true],
  ["https://api.example.test", "example.test:443", false],
  ["https://api.example.test:6443", "example.test:443", true],
  ["https://192.0.2.7", "192.0.2.0/24", false],
  ["https://192.0.2.7", "192.0.2.0/30,192.0.2.0/99,192.0.2.0/,2.7", true],
  ["https://[2001:db8::1]:6443", "[2001:db8::1]:6443", false],
  ["https://[2001:db8::1]", "2001:db8::/32", false],
])("%s with no_proxy=%s goes through HTTPS_PROXY: %s", (server, exceptions, proxied) => {
  const env = { HTTPS_PROXY: "proxy.test:3128", no_proxy: exceptions };
  const proxy = proxyFor({ server: new URL(server), cluster: {}, user: {} }, env);
  expect(proxy?.href).toBe(proxied ? "http://proxy.test:3128/" : undefined);
});
