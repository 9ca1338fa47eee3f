import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { isatty } from "node:tty";
import { type Clock, systemClock } from "../model/clock.ts";
import { InputError } from "../model/errors.ts";
import { decodeText } from "../model/text.ts";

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
    return decodeText(readFileSync(path));
  } catch (error) {
    const code = codeOf(error);
    throw new InputError(`Cannot read ${subject}: ${FILE_PROBLEMS[code] ?? code}. Check the path.`);
  }
}

export function codeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException | undefined)?.code ?? "unknown error";
}
