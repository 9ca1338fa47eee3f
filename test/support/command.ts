import path from "node:path";
import { startProcess } from "./processes.ts";

export const MAIN = path.join(import.meta.dirname, "../../dist/sdk/cli/main.js");

/** With no kubeconfig but the one that a test names. Cached code takes a fifth off each start of Node. */
export const ISOLATED = {
  PATH: process.env.PATH,
  KUBECONFIG: "/dev/null/none",
  NODE_COMPILE_CACHE: path.join(import.meta.dirname, "../../node_modules/.cache/node"),
};

/** Runs the built `pulumi-kubearmor`. */
export function runCommand(...args: string[]) {
  return startProcess(process.execPath, [MAIN, ...args], { env: ISOLATED }).exited;
}
