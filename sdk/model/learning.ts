import type { WorkloadRef } from "./glob.ts";

/** Something that keeps a list from being whole, and so from being enforced. */
export interface LearningGap {
  reason:
    | "no-start"
    | "no-stop"
    | "no-run"
    | "no-kernel-feed"
    | "unconfined"
    | "unlabelled"
    | "no-labels"
    | "privileged"
    | "past-limits";
  /** The cause and the way out. */
  detail: string;
}

export interface LearntWorkload extends WorkloadRef {
  file: string;
  whole: boolean;
  gaps: LearningGap[];
  /** How many entries its lists have. */
  programs: number;
  /** What its file lists apart, over all its containers. */
  leftOut: string[];
  /** Starts that it may yet make, and was not heard to. */
  notExercised: string[];
  /** Set if its file was there before: the programs that this run has added. */
  added?: string[];
  /** The programs that it was heard to run only on earlier images. They stay until a reviewer takes them out. */
  unheard: string[];
}

/** How `learn` stands, or has ended. */
export interface Learning {
  /** The time that is left of `for`. */
  secondsLeft: number;
  workloads: LearntWorkload[];
}
