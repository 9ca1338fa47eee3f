import { existsSync, readFileSync, rmSync } from "node:fs";
import { inspect } from "node:util";
import { describe, expect, test, vi } from "vitest";
import type { Cluster } from "../../../sdk/model/cluster.ts";
import { selfSigned } from "../../sandbox/certificate.ts";
import { type Answer, failureOf, mockCluster, ok, status, tempFolder } from "./mock-server.ts";

const call = (cluster: Cluster) => cluster.checkReady();
const unauthorized = status(401, "Unauthorized");
const accepting =
  (token: () => string): Answer =>
  (response, seen) =>
    (seen.headers.authorization === `Bearer ${token()}` ? ok() : unauthorized)(response, seen);

/** `script` sees `run`, the number of this run from 1, and `print(status)`. */
function plugin(script: string, fields = {}) {
  const folder = tempFolder();
  const log = folder.write("runs", "");
  const file = folder.write(
    "plugin.cjs",
    `const fs = require("fs");
     fs.appendFileSync(process.argv[2], "x");
     const run = fs.readFileSync(process.argv[2]).length;
     const print = (status) => console.log(JSON.stringify({ kind: "ExecCredential", status }));
     ${script}`,
  );
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1",
    command: process.execPath,
    args: [file, log, "SECRET"],
  };
  return { user: { exec: { ...exec, ...fields } }, runs: () => readFileSync(log).length };
}

describe("a token file", () => {
  test("is read again after a minute, and at once on a 401", async () => {
    const folder = tempFolder();
    let valid = "one";
    const { cluster, seen, clock } = await mockCluster([accepting(() => valid)], {
      tokenFile: folder.write("token", "one\r\n"),
    });
    await call(cluster);
    folder.write("token", (valid = "two"));
    await call(cluster);
    folder.write("token", (valid = "three"));
    clock.advance(61_000);
    await call(cluster);
    expect(seen.map(({ headers }) => headers.authorization!.slice(7))).toEqual(["one", "one", "two", "three"]);
  });

  test("that vanishes in mid-run is waited for, then named", async () => {
    const tokenFile = tempFolder().write("token", "one");
    const { cluster } = await mockCluster([ok(), unauthorized], { tokenFile });
    await call(cluster);
    rmSync(tokenFile);
    await expect(call(cluster)).rejects.toThrow(/after trying for 3\ds: Cannot read the kubeconfig's tokenFile/);
  });
});

describe("a credential plugin", () => {
  test("runs once for many requests, and once more when they are all refused", async () => {
    const { user, runs } = plugin("print({ token: `token-${run}` })");
    let valid = "token-1";
    const { cluster } = await mockCluster([accepting(() => valid)], user);
    const tenCalls = () => Promise.all(Array.from({ length: 10 }, () => call(cluster)));
    await tenCalls();
    expect(runs()).toBe(1);
    valid = "token-2";
    await tenCalls();
    expect(runs()).toBe(2);
  });

  test("runs again when its certificate expires, and the new one is presented", async () => {
    const identities = [await selfSigned("first"), await selfSigned("second")];
    const { user } = plugin(`
      const { cert, key } = ${JSON.stringify(identities)}[run - 1];
      print({ clientCertificateData: cert, clientKeyData: key, expirationTimestamp: new Date(run * 9e5) })`);
    const { cluster, seen, clock } = await mockCluster([ok()], user);
    await call(cluster);
    await call(cluster);
    clock.advance(9e5);
    await call(cluster);
    expect(seen.map(({ clientName }) => clientName)).toEqual(["first", "first", "second"]);
  });

  test("whose cached token is stale at first contact gets a second chance, and no more", async () => {
    const { user, runs } = plugin("print({ token: `token-${run}` })");
    await call((await mockCluster([accepting(() => "token-2")], user)).cluster);
    await expect(call((await mockCluster([unauthorized], user)).cluster)).rejects.toThrow("HTTP 401");
    expect(runs()).toBe(4);
  });

  test("that hangs is killed after a minute", async () => {
    const pidFile = `${tempFolder().root}/pid`;
    const { user } = plugin(
      `fs.writeFileSync(${JSON.stringify(pidFile)}, "" + process.pid); setInterval(() => {}, 1e3)`,
    );
    const { cluster, clock } = await mockCluster([ok()], user);
    const failure = failureOf(call(cluster));
    await vi.waitUntil(() => existsSync(pidFile) && readFileSync(pidFile).length > 0, { timeout: 30_000 });
    clock.advance(60_000);
    expect((await failure).message).toContain("did not finish within 1m");
    const pid = Number(readFileSync(pidFile, "utf8"));
    await vi.waitFor(() => expect(() => process.kill(pid, 0)).toThrow("ESRCH"), { timeout: 30_000 });
  });

  test.each([
    ["fails", 'console.log("SECRET"); console.error("SECRET"); process.exit(3)', {}, "failed with exit code 3"],
    ["prints a bare token", 'console.log("SECRET")', {}, "printed no ExecCredential"],
    ["prints half a certificate", 'print({ clientKeyData: "SECRET" })', {}, "printed no ExecCredential"],
    ["prints without end", 'console.log("SECRET".repeat(1e6))', {}, "printed more than 1 MiB"],
    ["is missing", "", { command: "./absent", installHint: "See the wiki." }, '"absent" was not found. See the wiki.'],
    ["must prompt", "", { interactiveMode: "Always" }, "needs a terminal"],
  ])("that %s is named, and its output and arguments are not", async (_name, script, fields, expected) => {
    const { cluster, seen } = await mockCluster([ok()], plugin(script, fields).user);
    const error = await failureOf(call(cluster));
    expect(error.message).toContain(expected);
    expect(inspect(error)).not.toContain("SECRET");
    expect(seen).toEqual([]);
  });
});
