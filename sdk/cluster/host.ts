import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { isatty } from "node:tty";
import { type Clock, systemClock } from "../model/clock.ts";
import { InputError } from "../model/errors.ts";

/** All that the client takes from the machine that it runs on. */
export interface Host {
  env: NodeJS.ProcessEnv;
  home: string;
  serviceAccountDir: string;
  /** Whether a person is there to answer a credential plugin. */
  hasTerminal: boolean;
  clock: Clock;
}

export function thisHost(): Host {
  return {
    env: process.env,
    home: homedir(),
    serviceAccountDir: "/var/run/secrets/kubernetes.io/serviceaccount",
    hasTerminal: isatty(0) && isatty(2),
    clock: systemClock,
  };
}

const FILE_PROBLEMS: Record<string, string> = {
  ENOENT: "there is no such file",
  ENAMETOOLONG: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission is denied",
};

/** Reads UTF-8 or UTF-16 text. `subject` names the file in an error, since Node's own message would quote `path`. */
export function readText(path: string, subject: string): string {
  try {
    return decode(readFileSync(path));
  } catch (error) {
    const code = codeOf(error);
    throw new InputError(`Cannot read ${subject}: ${FILE_PROBLEMS[code] ?? code}. Check the path.`);
  }
}

export function decode(bytes: Buffer): string {
  const mark = bytes.toString("hex", 0, 2);
  return new TextDecoder(mark === "fffe" ? "utf-16le" : mark === "feff" ? "utf-16be" : "utf-8").decode(bytes);
}

export function codeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException | undefined)?.code ?? "unknown error";
}
