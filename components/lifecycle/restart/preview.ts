import { planRestart } from "../../../sdk/index.ts";
import type { Connection } from "../../../sdk/model/cluster.ts";
import { messageOf } from "../../../sdk/model/errors.ts";
import type { PolicyInput } from "../../../sdk/model/policy.ts";
import type { Report } from "../../../sdk/model/report.ts";
import { formatPlan } from "../../../sdk/report/plan-text.ts";
import { type Context, hasUnknowns, RENDER_ONLY, type Target } from "../host/lifecycle.ts";

interface Subject<Where> {
  name: string;
  policy: PolicyInput;
  connection: Where;
}

/** What an `up` with no refresh would do, which leaves drift alone whatever `onDrift` says. */
export function forecast({ name, policy, connection }: Subject<Connection>): Promise<Report> {
  return planRestart({ ...policy, ...connection, name, onDrift: "warn" });
}

/** Shows the plan, or why there is none. It never fails a preview: the update may well create what is missing. */
export async function previewRestart({ name, policy, connection }: Subject<Target>, { log }: Context): Promise<void> {
  if (connection === RENDER_ONLY) {
    return log.info("Nothing will be restarted: the Kubernetes provider only renders YAML.");
  }
  const noPlan = (cause: string): void =>
    log.warn(`The restart cannot be forecast: ${cause}\nThe update makes its own plan, and may restart pods.`);

  if (hasUnknowns(connection)) return noPlan("the kubeconfig is not known until the update.");
  const unknown = typeof policy === "object" ? unknownFields(policy) : ["the policy"];
  if (unknown.length > 0) return noPlan(`only the update will know ${unknown.join(" and ")}.`);

  try {
    // An unknown trigger differs from every recorded one, so this is the plan for the case that it changes.
    const plan = await forecast({ name, policy, connection });
    log.info(formatPlan({ ...plan, notes: [...(plan.notes ?? []), ...caveats(plan, policy)] }));
  } catch (error) {
    noPlan(messageOf(error));
  }
}

function unknownFields({ triggers, ...policy }: PolicyInput): string[] {
  const fields = Object.entries(policy).flatMap(([field, value]) => (hasUnknowns(value) ? [field] : []));
  return triggers === undefined || Array.isArray(triggers) ? fields : [...fields, "triggers"];
}

function caveats({ idle, state, counts }: Report, { triggers, onDrift }: PolicyInput): string[] {
  if (hasUnknowns(triggers)) return ["A trigger is not known until the update. This plan assumes that it changes."];
  if (idle && state === "complete" && counts.planned > 0 && onDrift === "restart") {
    return ['onDrift is "restart": once a refresh has seen the workloads that are not current, `up` restarts them.'];
  }
  return [];
}
