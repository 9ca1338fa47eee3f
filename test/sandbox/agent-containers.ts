import { statSync } from "node:fs";
import { pause } from "../support/wait.ts";
import type { ContainerContext, ContainerRunner } from "./containers.ts";
import type { SimulatedNode } from "./nodes.ts";
import { isAgent } from "./pods.ts";
import { runSidecar } from "./sidecar.ts";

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

async function runAgent({ node: { agent }, behaviour, signal, mount, report, api }: ContainerContext): Promise<void> {
  const mounts = await mount();
  // This folder comes before the image's own on its PATH.
  const shadow = (command: string) => {
    const file = mounts.path(`/usr/local/sbin/${command}`);
    return file && (statSync(file, { throwIfNoEntry: false })?.mode ?? 0) & 0o100 ? file : undefined;
  };
  const folder = mounts.path("/etc/apparmor.d");
  await pause(behaviour.startMs ?? 0, signal);
  if (behaviour.neverReady) return;
  const files = folder ? { folder, shadowParser: shadow("apparmor_parser") } : undefined;
  agent.run({ unloadsProfiles: !shadow("aa-disable"), files, api }, signal);
  agent.follow(signal, () => report(agent.isUp ? "ready" : "crashed"));
}
