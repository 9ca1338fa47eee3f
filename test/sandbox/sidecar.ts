// Runs the product's sidecar, of this or an earlier release, beside the simulated agent and on the simulated kernel.
import { existsSync, writeFileSync } from "node:fs";
import net from "node:net";
import path from "node:path";
import { receiptOf, type Receipt } from "../../sdk/model/receipt.ts";
import type { ContainerContext } from "./containers.ts";
import type { Sandbox } from "./index.ts";
import type { Kernel } from "./kernel.ts";
import { serveParser } from "./parser.ts";
import { isAgent } from "./pods.ts";

const ACTIVE_LSM = { apparmor: "AppArmor", bpf: "BPFLSM", none: "" };
const IMAGE = path.join(import.meta.dirname, "image");

const environments = new WeakMap<Kernel, Promise<Record<string, string>>>();

/** The variables that keep a program of the agent's image from this machine's own parser and audit log. */
export function imageEnvironment(kernel: Kernel): Promise<Record<string, string>> {
  const serve = async () => ({
    PATH: `${IMAGE}:${process.env.PATH}`,
    PYTHONPATH: IMAGE,
    PYTHONDONTWRITEBYTECODE: "1",
    SANDBOX_PARSER_PORT: String(await serveParser(kernel)),
    SANDBOX_AUDIT_SOCKET: await kernel.audit.serve(),
  });
  if (!environments.has(kernel)) environments.set(kernel, serve());
  return environments.get(kernel)!;
}

export async function runSidecar(context: ContainerContext): Promise<void> {
  const { container, env, node, signal } = context;
  if (container.command.some((word: string) => /^-[A-Za-z]*[ISE]/.test(word))) {
    throw new Error("With -I, -S or -E, Python would pass over sitecustomize.py, and open this machine's audit log.");
  }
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

  const image = await imageEnvironment(node.kernel);
  node.sidecar = await context.runCommand({ env: { ...image, AGENT_PORT: String(port) } });
  const readyFile = remap(container.readinessProbe.exec.command.at(-1));
  await context.probe(() => existsSync(readyFile));
}

/** The agent's pod on a node, as last seen by the watch. */
export const agentPodOn = (sandbox: Sandbox, node: string): any =>
  sandbox.pods().find((pod) => isAgent(pod) && pod.spec.nodeName === node);

export const receiptOn = (sandbox: Sandbox, node: string): Receipt | undefined => receiptOf(agentPodOn(sandbox, node));
