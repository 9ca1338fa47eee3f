import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { ISOLATED, MAIN } from "../../support/command.ts";
import { temporaryDirectory } from "../../support/processes.ts";

export interface CommandOptions {
  input?: string;
  cwd?: string;
  nodeFlags?: string[];
}

/** Runs the built command, where it can find no cluster unless it is given one. */
export function command(args: string[], { input = "", cwd, nodeFlags = [] }: CommandOptions = {}) {
  const env = { ...ISOLATED, KUBECONFIG: path.join(temporaryDirectory("empty"), "kubeconfig") };
  return new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(process.execPath, [...nodeFlags, MAIN, ...args], { env, cwd }, (_, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    );
    child.stdin!.end(input);
  });
}

/** Writes a new folder, and gives its path. What is neither text nor bytes is written as JSON. */
export function folderOf(files: Record<string, unknown>): string {
  const folder = temporaryDirectory("files");
  for (const [name, contents] of Object.entries(files)) {
    const raw = typeof contents === "string" || Buffer.isBuffer(contents);
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), raw ? contents : JSON.stringify(contents, undefined, 2));
  }
  return folder;
}

export const fileOf = (contents: unknown, name = "file.yaml") => path.join(folderOf({ [name]: contents }), name);
