import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { expect } from "vitest";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { startProcess, temporaryDirectory } from "../../support/processes.ts";

export const SCRIPTS = path.join(import.meta.dirname, "../../../components/agent-scripts");

export function folderOf(files: Record<string, string>): string {
  const root = temporaryDirectory("host");
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(root, name)), { recursive: true });
    writeFileSync(path.join(root, name), text, { mode: 0o755 });
  }
  return root;
}

export async function python(args: string[], env: NodeJS.ProcessEnv): Promise<string> {
  const program = path.join(await ensureTool("python"), "python3");
  const { code, output } = await startProcess(program, ["-B", ...args], { env: { PYTHONPATH: SCRIPTS, ...env } })
    .exited;
  expect(code, output).toBe(0);
  return output;
}

/** Runs `program` beside the sidecar's modules, with the variable `given`, and returns its variable `result`. */
export async function evaluate(program: string, given: unknown = null, env: NodeJS.ProcessEnv = {}): Promise<any> {
  const folder = folderOf({ given: JSON.stringify(given) });
  const script = [
    "import json, sys",
    "given = json.load(open(sys.argv[1]))",
    program,
    "print(json.dumps(result, default=sorted))",
  ];
  const settings = {
    NODE_NAME: "n0",
    POD_NAMESPACE: "kubearmor",
    READY_FILE: path.join(folder, "ready"),
    SCRATCH_FILE: path.join(folder, "scratch"),
    UNTRACKED_NAMESPACES: "",
  };
  const output = await python(["-c", script.join("\n"), path.join(folder, "given")], { ...settings, ...env });
  return JSON.parse(output.trim().split("\n").at(-1)!);
}

export const aPolicy = (name: string, spec: object, metadata: object = {}) => ({
  metadata: { name, uid: name, generation: 1, namespace: "shop", ...metadata },
  spec,
});

export const blocking = (name: string, path: string, matchLabels = {}, metadata = {}) =>
  aPolicy(name, { selector: { matchLabels }, process: { matchPaths: [{ path }] } }, metadata);

/** A running pod whose one container names `profile`. */
export function podWith(name: string, profile: string, { metadata = {}, spec = {}, security = {} } = {}) {
  const securityContext = { appArmorProfile: { type: "Localhost", localhostProfile: profile }, ...security };
  return {
    metadata: { name, uid: name, namespace: "shop", creationTimestamp: name, ...metadata },
    spec: { containers: [{ name: "app", securityContext }], ...spec },
    status: { containerStatuses: [{ name: "app", containerID: "containerd://1", state: { running: {} } }] },
  };
}
