import { existsSync, statSync, writeFileSync } from "node:fs";
import net from "node:net";
import { pause } from "../support/wait.ts";
import type { ContainerContext, ContainerRunner } from "./containers.ts";
import type { SimulatedNode } from "./nodes.ts";
import { isAgent } from "./pods.ts";

const ACTIVE_LSM = { apparmor: "AppArmor", bpf: "BPFLSM", none: "" };

/** For stopping the agent's process alone, while its sidecar runs on. */
export const agentOn = (node: SimulatedNode | undefined) => node!.agent;

/** In an agent's pod, the agent is simulated, and the product's sidecar is real. That needs python3. */
export const runAgentContainer: ContainerRunner = (context) => {
  if (!isAgent(context.pod)) return undefined;
  if (context.container.name === "kubearmor") return runAgent(context);
  return context.container.name === "labeller" ? runSidecar(context) : undefined;
};

/** The product's init container, which cures the agent's faults, is real too. Upstream's is not. */
export const runAgentInit: ContainerRunner = (context) =>
  isAgent(context.pod) && context.container.command?.[0] === "python3" ? runToCompletion(context) : undefined;

async function runToCompletion(context: ContainerContext): Promise<void> {
  const { code, output } = await (await context.runCommand()).exited;
  if (code !== 0) throw new Error(output);
}

async function runAgent({ node: { agent }, behaviour, signal, mount, report }: ContainerContext): Promise<void> {
  // This folder comes before the image's own on its PATH.
  const shadow = (await mount()).path("/usr/local/sbin/aa-disable");
  const isExecutable = (file: string) => ((statSync(file, { throwIfNoEntry: false })?.mode ?? 0) & 0o100) > 0;
  await pause(behaviour.startMs ?? 0, signal);
  if (behaviour.neverReady) return;
  agent.run({ unloadsProfiles: !shadow || !isExecutable(shadow) }, signal);
  agent.follow(signal, () => report(agent.isUp ? "ready" : "crashed"));
}

async function runSidecar(context: ContainerContext): Promise<void> {
  const { container, env, node, signal } = context;
  const { remap } = await context.mount();
  const [port] = await context.ports();

  // All that the sidecar sees of the agent: an open port, and a report of the enforcer that the node has now.
  const server = net.createServer((socket) => socket.on("error", () => {}).resume());
  signal.addEventListener("abort", () => server.close());
  let isOpen = false;
  node.agent.follow(signal, () => {
    if (isOpen === node.agent.isUp) return;
    isOpen = node.agent.isUp;
    if (!isOpen) return void server.close();
    server.listen(port, "127.0.0.1", () =>
      writeFileSync(remap(env.REPORT_FILE!), JSON.stringify({ ActiveLSM: ACTIVE_LSM[node.enforcer] })),
    );
  });

  await context.runCommand({ env: { AGENT_PORT: String(port) } });
  const readyFile = remap(container.readinessProbe.exec.command.at(-1));
  await context.probe(() => existsSync(readyFile));
}
