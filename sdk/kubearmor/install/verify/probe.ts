/** The program of the throwaway pod, verify.py, and the words in which it answers. */
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

/** The agent's image has bash at one of these, and the other may be a link to it. */
export const MARKED_PATHS = ["/bin/bash", "/usr/bin/bash"];

export const READY_PORT = 8383;

/** The first word of its termination message. */
export const ANSWERS = {
  lostProfile: "lost-profile",
  notDenied: "not-denied",
  stopped: "stopped",
} as const;

export const readProbe = (): string =>
  readFileSync(createRequire(import.meta.url).resolve("#agent-scripts/verify.py"), "utf8");
