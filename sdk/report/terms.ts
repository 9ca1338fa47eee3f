/** Every kind of change has the same report. These are the words in which each is told. */
import type { WorkloadRef } from "../model/glob.ts";

/** The kinds besides a restart: a policy's rollout, and an upgrade of the agents. */
export type Change = "rollout" | "upgrade";

export interface Terms {
  title: string;
  /** What the report lists. */
  unit: string;
  /** The outcome "restarted". */
  done: string;
  undone: string;
  /** In place of the stage of those that have none. */
  stageless: string;
  /** What a bar of the timeline covers. */
  span: string;
  /** What stands before an entry's name. */
  scopeOf: (entry: WorkloadRef) => string;
}

const RESTART: Terms = {
  title: "Restart",
  unit: "workload",
  done: "restarted",
  undone: "rolled back",
  stageless: "unstaged",
  span: "from its first step to its last",
  scopeOf: ({ namespace, kind }) => `${namespace}/${kind}/`,
};

const OTHERS: Record<Change, Terms> = {
  rollout: { ...RESTART, title: "Rollout", unit: "step", done: "done", span: "until it was in force" },
  upgrade: {
    title: "Upgrade",
    unit: "node",
    done: "upgraded",
    undone: "reverted",
    stageless: "not begun",
    span: "until its new agent enforced",
    scopeOf: () => "",
  },
};

export const termsOf = (change?: Change): Terms => (change ? OTHERS[change] : RESTART);
