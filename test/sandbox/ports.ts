import { randomInt } from "node:crypto";
import { once } from "node:events";
import net from "node:net";

// Below the range from which the kernel gives out ports, so that no client socket can take one.
const FIRST = 20_000;
const BLOCKS = 2_000;
const BLOCK_SIZE = 4;

async function hold(port: number): Promise<net.Server | undefined> {
  const server = net.createServer((socket) => socket.destroy()).listen(port, "127.0.0.1");
  return once(server, "listening").then(
    () => server.unref(),
    () => undefined,
  );
}

/** Three loopback ports for child processes. We listen on a fourth, which keeps other sandboxes off the block. */
export async function reservePorts(): Promise<{ ports: [number, number, number]; release(): void }> {
  for (let attempt = 0; attempt < BLOCKS; attempt++) {
    const first = FIRST + randomInt(BLOCKS) * BLOCK_SIZE;
    const claim = await hold(first);
    if (!claim) continue;
    const ports: [number, number, number] = [first + 1, first + 2, first + 3];
    const trials = await Promise.all(ports.map(hold));
    for (const trial of trials) trial?.close();
    if (trials.every(Boolean)) return { ports, release: () => void claim.close() };
    claim.close();
  }
  throw new Error("Found no free loopback ports");
}
