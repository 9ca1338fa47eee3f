import type { Act } from "./profile-text.ts";

/** How a pod's containers behave. With nothing set, it is Ready at once and stops at once. `Infinity` means never. */
export interface Behaviour {
  /** How long its image cannot be pulled: ImagePullBackOff. */
  imagePullMs?: number;
  /** How long its containers cannot be created: CreateContainerError, for a profile that is not loaded. */
  createErrorMs?: number;
  /** From then until it is Ready. */
  startMs?: number;
  /** Runs, but its readiness probe never passes. */
  neverReady?: boolean;
  /** Crashes this long after it turns Ready; with 0, it never turns Ready. */
  crashAfterMs?: number;
  /** How often it crashes before it stays up. @default Infinity: it stays in CrashLoopBackOff. */
  crashes?: number;
  /** Exits for good after running this long. @default 0 for a Job's pod, else never */
  exitAfterMs?: number;
  exitCode?: number;
  /** From its deletion until it is gone. */
  stopMs?: number;
  /** Its processes are unconfined a moment after they start, whatever the agent's pod is like. */
  losesProfile?: boolean;
  /** The agent overlooks its containers, which have no rules until the pod's labels or annotations next change. */
  missedByAgent?: boolean;
  /** What it does as it starts. While its profile denies one of them it crashes, before any agent has met it. */
  needs?: Act[];
  /** What it does as it starts, and goes on without. */
  tries?: Act[];
}

export type ChooseBehaviour = (pod: any) => Behaviour | undefined | false;
