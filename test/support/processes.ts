import { spawn, type ChildProcess } from "node:child_process";
import { mkdtempSync, realpathSync } from "node:fs";
import type { Socket } from "node:net";
import os from "node:os";
import path from "node:path";

/**
 * Leaves a watchdog reading descriptor 3, then becomes the command. The descriptor closes when we end, however we end.
 * Pulumi's plugins have process groups of their own, so the watchdog ends the whole session, which is the command's alone.
 */
const WITH_WATCHDOG = `(trap '' TERM; read _ <&3; kill $(ps -o pid= -s $$); kill -KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-`;

export interface Exit {
  /** Null when a signal ended it. */
  code: number | null;
  stdout: string;
  stderr: string;
  /** Both, in the order of arrival. */
  output: string;
}

export interface RunningProcess {
  child: ChildProcess;
  /** What it has written so far. */
  output(): string;
  exited: Promise<Exit>;
  /** SIGKILL, and the end of whatever it started. */
  kill(): Promise<Exit>;
}

export interface ProcessOptions {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  onOutput?(text: string): void;
}

/** Starts a program that cannot outlive this process, even if this process is killed. */
export function startProcess(command: string, args: string[], options: ProcessOptions = {}): RunningProcess {
  const child = spawn("/bin/sh", ["-c", WITH_WATCHDOG, "sh", command, ...args], {
    cwd: options.cwd,
    env: options.env,
    detached: true,
    stdio: ["ignore", "pipe", "pipe", "pipe"],
  });
  const written = { stdout: "", stderr: "", output: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream]!.setEncoding("utf8").on("data", (text: string) => {
      written[stream] += text;
      written.output += text;
      options.onOutput?.(text);
    });
  }
  child.on("exit", () => child.stdio[3]!.destroy());
  const exited = new Promise<Exit>((resolve) => {
    child.on("error", (error) => resolve({ code: null, stdout: "", stderr: error.message, output: error.message }));
    child.on("close", (code) => resolve({ code, ...written }));
  });
  return { child, exited, output: () => written.output, kill: () => (child.kill("SIGKILL"), exited) };
}

let scratch: string | undefined;

/** A new folder, removed when this process ends, even if it is killed. */
export function temporaryDirectory(prefix: string): string {
  if (!scratch) {
    scratch = realpathSync(mkdtempSync(path.join(os.tmpdir(), "pulumi-kubearmor-")));
    // The second attempt catches what a dying process wrote during the first.
    const sweeper = spawn("/bin/sh", ["-c", 'read _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }', scratch], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    sweeper.unref();
    (sweeper.stdin as Socket).unref();
  }
  return mkdtempSync(path.join(scratch, `${prefix}-`));
}
