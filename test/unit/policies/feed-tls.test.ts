// Real handshakes on loopback: of our client, and of a client as strict as the relay, through the relay's proxy.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { request } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import path from "node:path";
import { connect, createServer } from "node:tls";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { newLogAuthority, newLogCertificate } from "../../../components/lifecycle/certificate/issuer.ts";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import type { Source } from "../../../sdk/kubearmor/feeds/sources.ts";
import { stream } from "../../../sdk/kubearmor/feeds/stream.ts";
import { agentCertificate } from "../../sandbox/agent-tls.ts";
import type { Certificate } from "../../sandbox/certificate.ts";
import { reservePorts } from "../../sandbox/ports.ts";
import { installObjects } from "../../support/install-objects.ts";
import { startProcess, temporaryDirectory } from "../../support/processes.ts";
import { waitFor } from "../../support/wait.ts";

const HOST = "127.0.0.1";
const LONG_AGO = new Date("2020-01-01");
const asCertificate = ({ certificate: cert, key }: { certificate: string; key: string }) => ({ cert, key });

let authority: Certificate, stranger: Certificate, client: Certificate;

beforeAll(async () => {
  const [ours, theirs] = await Promise.all([newLogAuthority(), newLogAuthority()]);
  [authority, stranger] = [asCertificate(ours), asCertificate(theirs)];
  client = asCertificate(await newLogCertificate(ours, "client"));
});

describe("our client", () => {
  /** "open", or why the stream ended before that. */
  async function tryFeed({ cert, key }: Certificate, clientsOf = authority): Promise<string> {
    const server = new Server();
    onTestFinished(() => server.forceShutdown());
    const pair = { cert_chain: Buffer.from(cert), private_key: Buffer.from(key) };
    const security = ServerCredentials.createSsl(Buffer.from(clientsOf.cert), [pair], true);
    const port = await new Promise<number>((resolve) =>
      server.bindAsync(`${HOST}:0`, security, (_, at) => resolve(at)),
    );
    const { promise: opened, resolve } = Promise.withResolvers<string>();
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    const ended = stream({
      forward: () => Promise.resolve({ port, failure: () => undefined, close() {} }),
      source: { node: "a" } as Source,
      tls: { ca: Buffer.from(authority.cert), cert: Buffer.from(client.cert), key: Buffer.from(client.key) },
      ...{ feeds: ["alerts"], signal: stop.signal, onOpen: () => resolve("open"), onEvent() {} },
    });
    return Promise.race([opened, ended]);
  }

  test.each([
    ["has just started", new Date()],
    ["has run for more than a year", LONG_AGO],
    ["has a clock that is ahead", new Date(Date.now() + 3_600_000)],
  ])("hears an agent that %s", async (_, startedAt) => {
    expect(await tryFeed(await agentCertificate(authority, "192.0.2.1", startedAt))).toBe("open");
  });

  test.each([
    ["another authority's certificate", () => agentCertificate(stranger, HOST, new Date())],
    ["another authority's expired certificate", () => agentCertificate(stranger, HOST, LONG_AGO)],
    ["a client's certificate", () => client],
  ])("refuses a server with %s", async (_, certificate) => {
    expect(await tryFeed(await certificate())).toContain("its certificate is not one that the authority");
  });

  test("ends the stream when the agent refuses its certificate", async () => {
    expect(await tryFeed(await agentCertificate(authority, HOST, new Date()), stranger)).not.toBe("open");
  });
});

describe("the relay's proxy", () => {
  /** Starts an agent that echoes, and the proxy as the relay's pod has it. Gives the function that dials as the relay. */
  async function proxyTo(own: Certificate) {
    const agent = createServer({ ...own, ca: authority.cert, requestCert: true }, (socket) =>
      socket.on("error", () => {}).pipe(socket),
    );
    await once(agent.listen(0, HOST), "listening");
    onTestFinished(() => void agent.close());
    const { port } = agent.address() as AddressInfo;

    const folder = temporaryDirectory("relay");
    const files = { "ca.crt": authority.cert, "client.crt": client.cert, "client.key": client.key };
    for (const [name, pem] of Object.entries({ ...files, "tls.key": authority.key })) {
      writeFileSync(path.join(folder, name), pem);
    }
    const { command, env } = installObjects({ relay: { enabled: true }, agent: { logPort: port } })
      .find(({ kind, metadata }) => kind === "Deployment" && metadata.name === "kubearmor-relay")
      .spec.template.spec.containers.at(-1);
    const inFolder = ({ name, value }: any) => [name, value.replace(/^\/var\/lib\/kubearmor\/\w+/, folder)];
    const { ports, release } = await reservePorts();
    const proxy = startProcess(path.join(await ensureTool("python"), "python3"), command.slice(1), {
      env: { ...Object.fromEntries(env.map(inFolder)), PROXY_PORT: String(ports[0]) },
    });
    onTestFinished(() => proxy.kill().then(release));

    const tunnel = () =>
      once(request({ host: HOST, port: ports[0], method: "CONNECT", path: `${HOST}:${port}` }).end(), "connect");
    return async (identity: Partial<Certificate> = client) => {
      const [response, socket] = await waitFor("the proxy", () => tunnel().catch(() => undefined));
      onTestFinished(() => void (socket as Socket).destroy());
      if (response.statusCode !== 200) throw new Error(`the proxy answered ${response.statusCode}`);
      const secured = connect({ socket, host: HOST, ca: authority.cert, ...identity });
      await once(secured, "secureConnect");
      const shown = secured.getPeerX509Certificate()!.toString();
      const sent = "event ".repeat(20_000);
      let echoed = "";
      secured.write(sent);
      for await (const data of secured) if ((echoed += data).length >= sent.length) break;
      if (echoed !== sent) throw new Error("nothing was heard");
      return shown === own.cert ? "untouched" : "renewed";
    };
  }

  test("leaves the connection to an agent with a valid certificate untouched", async () => {
    const dial = await proxyTo(await agentCertificate(authority, HOST, new Date()));
    expect(await dial()).toBe("untouched");
  });

  test("lets the relay hear an agent whose certificate has expired, but no client without a certificate", async () => {
    const dial = await proxyTo(await agentCertificate(authority, HOST, LONG_AGO));
    expect(await dial()).toBe("renewed");
    await expect(dial({})).rejects.toThrow(/certificate required|nothing was heard|ECONNRESET|EPIPE/);
  });

  test.each([
    ["of another authority", () => agentCertificate(stranger, HOST, LONG_AGO)],
    ["for another node", () => agentCertificate(authority, "192.0.2.1", LONG_AGO)],
  ])("renews no expired certificate %s", async (_, certificate) => {
    const dial = await proxyTo(await certificate());
    await expect(dial()).rejects.toThrow(/answered 502|certificate has expired|unable to verify|signature failure/);
  });
});
