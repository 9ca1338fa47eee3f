import { withoutSecrets } from "../engine/record/stored-settings.ts";
import { digest } from "../model/digest.ts";
import type { PolicyInput } from "../model/policy.ts";
import type { ChangeId } from "../model/wave.ts";

/**
 * A restart is what its pods are to carry, and what triggered it. The policy as written and as recorded give the same.
 * Confining pods is a kind of its own, so that a rotation of certificates, say, can follow it.
 */
export function restartId({ until, triggers = [] }: Pick<PolicyInput, "until" | "triggers">): ChangeId {
  return {
    kind: until?.confined === undefined ? "restart" : "confinement",
    digest: digest([until, withoutSecrets({ triggers, gates: [] }).triggers]),
  };
}
