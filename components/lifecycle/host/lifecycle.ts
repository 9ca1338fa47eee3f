import type { Log, Progress } from "../../../sdk/kubearmor/install/progress.ts";
import type { ArgumentNames } from "../../../sdk/model/argument-names.ts";
import type { Connection } from "../../../sdk/model/cluster.ts";
import { UNKNOWN_VALUE } from "../../../sdk/model/unknown.ts";

/** The kinds of custom resource. They are part of type tokens and of the shim in users' state, so none can ever go. */
export type Kind =
  | "Restart"
  | "Certificate"
  | "LogCertificates"
  | "Coverage"
  | "Installation"
  | "InjectorProof"
  | "Readiness"
  | "Verification"
  | "Refusal"
  | "Rollout"
  | "RolloutCleanup"
  | "Postures"
  | "PosturesCleanup"
  | "AgentRelease"
  | "AgentUpgrade";

/** The Kubernetes provider only writes YAML files, so there is no cluster. */
export const RENDER_ONLY = "render-only";
export type Target = Connection | typeof RENDER_ONLY;

export type { Log };

/** The log is the resource's own row, and the signal is aborted when the update is cancelled or the CLI is gone. */
export interface Context extends Progress {
  urn: string;
}

/** A replacement deletes first, since the old and the new resource stand for the same thing. */
export type Change = "none" | "update" | "replace";

/**
 * A custom resource, whichever host serves it. Values are plain JSON, with secrets unwrapped. The host keeps a copy of
 * the inputs beside the outputs, which makes the `state`; an input that was secret stays so there.
 */
export interface Lifecycle<Inputs extends object = object, Outputs extends object = object> {
  /** How the messages of the resource with this URN name arguments, where that is not as the SDK does. */
  argumentNames?(urn: string): Partial<ArgumentNames>;
  /** Returns the inputs to use, or throws an InputError. In a preview any value may be unknown: see `hasUnknowns`. */
  check(inputs: Inputs, previous: Inputs | undefined, context: Context): Inputs;
  /** Says what `up` would do, and changes nothing. Called once in a preview, with the checked inputs, unknowns too. */
  preview?(inputs: Inputs, context: Context): Promise<void>;
  /** Not called while an input is unknown, which counts as "update". */
  diff(state: Inputs & Outputs, inputs: Inputs, context: Context): Promise<Change>;
  create(inputs: Inputs, context: Context): Promise<Outputs>;
  update(state: Inputs & Outputs, inputs: Inputs, context: Context): Promise<Outputs>;
  /** Passes each output that may quote an argument through `hide`, which takes the secrets out. */
  rewrite?(outputs: Outputs, hide: (text: string) => string): Outputs;
  /** A refresh. Returns the outputs that differ. */
  read(state: Inputs & Outputs, context: Context): Promise<Partial<Outputs>>;
  delete(state: Inputs & Outputs, context: Context): Promise<void>;
}

/** Thrown from `create` or `update`: the update fails, the outputs are saved, and the next `up` calls `update`. */
export class PartialFailure extends Error {
  override readonly name = "PartialFailure";
  readonly outputs: object;

  constructor(message: string, outputs: object) {
    super(message);
    this.outputs = outputs;
  }
}

/** In a preview, a value of any declared type may be unknown. */
export function hasUnknowns(value: unknown): boolean {
  return (
    value === UNKNOWN_VALUE || (typeof value === "object" && value !== null && Object.values(value).some(hasUnknowns))
  );
}
