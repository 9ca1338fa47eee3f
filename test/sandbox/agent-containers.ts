import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import net from "node:net";
import path from "node:path";
import { waitFor } from "../support/wait.ts";
import type { ContainerContext, ContainerRunner } from "./containers.ts";
import type { SimulatedNode } from "./nodes.ts";
import { reservePorts } from "./ports.ts";

const ACTIVE_LSM = { apparmor: "AppArmor", bpf: "BPFLSM", none: "" };

/** All that the labeller sees of an agent: an open port, and a report of the enforcer that the node has now. */
export interface SimulatedAgent {
  start(): Promise<void>;
  stop(): void;
}

const agents = new WeakMap<SimulatedNode, SimulatedAgent>();

/** For stopping the agent's process alone, while its labeller runs on. */
export const agentOn = (node: SimulatedNode | undefined) => agents.get(node!)!;

/** Runs the product's labeller as its pod gives it, beside a simulated agent. It needs python3. */
export const runAgentContainer: ContainerRunner = (context) =>
  context.container.name === "labeller" ? runLabeller(context) : undefined;

async function runLabeller(context: ContainerContext): Promise<void> {
  const { container, env, node, signal } = context;
  const inPod = (file: string) => path.join(context.directory, path.basename(file));
  const { ports, release } = await reservePorts();
  const server = net.createServer((socket) => socket.on("error", () => {}).resume());
  const agent: SimulatedAgent = {
    async start() {
      await once(server.listen(ports[0], "127.0.0.1"), "listening");
      writeFileSync(inPod(env.REPORT_FILE!), JSON.stringify({ ActiveLSM: ACTIVE_LSM[node.enforcer] }));
    },
    stop: () => void server.close(),
  };
  try {
    agents.set(node, agent);
    await agent.start();
    const [program, ...args] = container.command;
    context.spawn(program, args, {
      AGENT_PORT: String(ports[0]),
      REPORT_FILE: inPod(env.REPORT_FILE!),
      READY_FILE: inPod(env.READY_FILE!),
      CREDENTIALS_DIR: (await context.serviceAccount()).directory,
    });
  } finally {
    const stop = () => (agent.stop(), release());
    if (signal.aborted) stop();
    else signal.addEventListener("abort", stop);
  }
  const readyFile = inPod(container.readinessProbe.exec.command.at(-1));
  await waitFor(`the labeller on ${node.name}`, () => (signal.throwIfAborted(), existsSync(readyFile)));
}
