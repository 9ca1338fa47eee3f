// Starting kube-apiserver takes several times the processor time of emptying one. So the main process of a test run
// keeps the API servers, and lends each to one sandbox at a time. A loan is a connection to a Unix socket, and so ends
// even when the borrower is killed.
import { once } from "node:events";
import { rmSync, truncateSync } from "node:fs";
import net from "node:net";
import path from "node:path";
import { createInterface } from "node:readline";
import { isDeepStrictEqual } from "node:util";
import { temporaryDirectory } from "../support/processes.ts";
import { waitFor } from "../support/wait.ts";
import { endpointOf, startApiServer, type ApiServer } from "./api-server.ts";
import { Api } from "./api.ts";
import { snapshotEtcd } from "./etcd-snapshot.ts";

interface Pooled extends ApiServer {
  version: string;
  /** Makes it as it was when it had just started. */
  reset(): Promise<void>;
}

/** Messages are lines of JSON. `receive` gives undefined once the other side has gone. */
function channel(socket: net.Socket) {
  const lines = createInterface(socket)[Symbol.asyncIterator]();
  socket.on("error", () => {});
  return {
    send: (message: unknown) => void socket.write(`${JSON.stringify(message)}\n`),
    receive: (): Promise<any> =>
      lines.next().then(
        ({ done, value }) => (done ? undefined : JSON.parse(value)),
        () => undefined,
      ),
  };
}

async function startPooled(version: string): Promise<Pooled> {
  // Priority and fairness takes a fifth of the server's processor time, and no test loads it enough to be queued.
  const apiServerFlags = ["--enable-priority-and-fairness=false"];
  const apiServer = await startApiServer({ version, audit: true, apiServerFlags });
  const { access } = apiServer;
  const api = new Api(endpointOf(access, "sandbox"));
  const groups = async () => (await api.get("/apis")).groups.map(({ name }: any) => name).sort();
  const [restore, builtIn] = await Promise.all([snapshotEtcd(access.etcd), groups()]);
  return {
    ...apiServer,
    version,
    async reset() {
      await restore();
      // A garbage collector that starts while a deleted kind is still listed waits 30 s for it.
      await waitFor("custom kinds to go", async () => isDeepStrictEqual(await groups(), builtIn));
      rmSync(access.serviceSocket, { force: true });
      truncateSync(access.auditLog);
    },
    release: () => (api.close(), apiServer.release()),
  };
}

/** Gives the socket's path, for `borrowApiServer`. */
export async function startPool(): Promise<{ socket: string; stop(): Promise<void> }> {
  const all = new Set<Pooled>();
  const idle: Pooled[] = [];

  async function take(version: string): Promise<Pooled> {
    const index = idle.findIndex((each) => each.version === version);
    const pooled = index < 0 ? await startPooled(version) : idle.splice(index, 1)[0]!;
    all.add(pooled);
    if (index >= 0) await pooled.reset();
    return pooled;
  }

  async function lend({ send, receive }: ReturnType<typeof channel>): Promise<void> {
    const version = await receive();
    if (!version) return;
    const pooled = await take(version);
    send({ access: pooled.access });
    if ((await receive()) !== "kill") return void idle.push(pooled);
    await pooled.kill();
    send("killed");
    await receive();
    all.delete(pooled);
    await pooled.release();
  }

  const server = net.createServer((connection) => {
    const borrower = channel(connection.unref());
    lend(borrower).catch((error) => borrower.send({ error: String(error) }));
  });
  const socket = path.join(temporaryDirectory("pool"), "socket");
  await once(server.listen(socket), "listening");
  return {
    socket,
    async stop() {
      server.close();
      await Promise.all(all.values().map((each) => each.release()));
    },
  };
}

export async function borrowApiServer(socket: string, version: string): Promise<ApiServer> {
  const connection = net.connect(socket);
  await once(connection, "connect");
  const { send, receive } = channel(connection);
  send(version);
  const { access, error = "The pool of API servers has stopped" } = (await receive()) ?? {};
  if (!access) {
    connection.destroy();
    throw new Error(error);
  }
  let killed: Promise<void> | undefined;
  return {
    access,
    kill: () => (killed ??= (send("kill"), receive())),
    release: async () => void connection.destroy(),
  };
}
