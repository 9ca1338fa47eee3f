import { command, printable } from "./wording.ts";

/** Who suspended what, and when. It covers the policies of that name, of any kind, whether or not they exist. */
export interface Suspension {
  /** `NAMESPACE/NAME`, or `NAME` for a cluster-wide policy. */
  policy: string;
  /** The API server's name for the caller. */
  by: string;
  /** By the API server's clock, in ISO 8601. */
  at: string;
}

/** What `suspend` or `resume` did. */
export interface SuspensionReport extends Suspension {
  /**
   * `lifted`: the suspension is over, but its rules were not put back, as they might block something that has not been
   * tried. The policy's owner puts them back.
   */
  state: "suspended" | "restored" | "lifted";
  /** The nodes that were not seen to take the change. */
  unconfirmed: string[];
  /** The nodes that write no receipt for it, where a Ready agent stands in for one. */
  standIns: string[];
  /** For people. Those that must stand out begin with "Warning: ". */
  notes: string[];
}

/** How long the nodes are given to take a suspension, or its end. */
export const SUSPEND_TIMEOUT = "1m";

export const resumeCommand = (policy: string): string => command("npx", "pulumi-kubearmor", "resume", policy);

/** The one sentence of `coverage`, `status` and the preview. */
export const suspensionNote = ({ policy, by, at }: Suspension): string =>
  printable(`The policy ${policy} was suspended by ${by} at ${at}. It only audits until ${resumeCommand(policy)}.`);
