import { argument } from "../../../sdk/model/argument-names.ts";
import { planRestart, type Outlook } from "../../../sdk/index.ts";
import type { Connection } from "../../../sdk/model/cluster.ts";
import { messageOf } from "../../../sdk/model/errors.ts";
import type { PolicyInput } from "../../../sdk/model/policy.ts";
import { isWarning, withoutMark, type Report } from "../../../sdk/model/report.ts";
import { formatPlan, workloadWarnings } from "../../../sdk/report/plan-text.ts";
import { joinSections } from "../../../sdk/report/text.ts";
import { type Context, hasUnknowns, RENDER_ONLY, type Target } from "../host/lifecycle.ts";
import { SUPPOSING_COMPLETE, supposingComplete } from "../waves.ts";
import { isPartOfKubeArmor } from "./argument-names.ts";

interface Subject<Where> {
  name: string;
  policy: PolicyInput;
  connection: Where;
}

/** What an `up` with no refresh would do, which leaves drift alone whatever `onDrift` says. */
export function forecast({ name, policy, connection }: Subject<Connection>, outlook?: Outlook): Promise<Report> {
  return planRestart({ ...policy, ...connection, name, onDrift: "warn" }, outlook);
}

/** Shows the plan, or why there is none. It never fails a preview: the update may well create what is missing. */
export async function previewRestart(
  { name, policy, connection }: Subject<Target>,
  { urn, log }: Context,
): Promise<void> {
  if (connection === RENDER_ONLY) {
    return log.info("Nothing will be restarted: the Kubernetes provider only renders YAML.");
  }
  const noPlan = (cause: string): void =>
    log.warn(`The restart cannot be forecast: ${cause}\nThe update makes its own plan, and may restart pods.`);

  if (hasUnknowns(connection)) return noPlan("the kubeconfig is not known until the update.");
  const unknown = typeof policy === "object" ? unknownFields(policy) : ["the settings"];
  if (unknown.length > 0) return noPlan(`only the update will know ${unknown.join(" and ")}.`);

  try {
    // An unknown trigger differs from every recorded one, so this is the plan for the case that it changes.
    const plan = await forecast(
      { name, policy: supposingComplete(policy), connection },
      { setsWebhook: isPartOfKubeArmor(urn) },
    );
    const { warnings = [], notes = [] } = Object.groupBy(plan.notes ?? [], (note) =>
      isWarning(note) ? "warnings" : "notes",
    );
    const shown = { ...plan, notes: [...notes, ...caveats(plan, policy)] };
    log.info(
      mayRestartDrift(plan, policy)
        ? `${ifDriftWasSeen()}\n${formatPlan({ ...shown, idle: false })}`
        : formatPlan(shown),
    );
    const atRisk = plan.idle ? [] : workloadWarnings(plan);
    if (warnings.length + atRisk.length > 0) log.warn(joinSections([warnings.map(withoutMark), atRisk]));
  } catch (error) {
    noPlan(messageOf(error));
  }
}

function unknownFields({ triggers, after, ...policy }: PolicyInput): string[] {
  const fields = Object.entries(policy).flatMap(([field, value]) => (hasUnknowns(value) ? [argument(field)] : []));
  return triggers === undefined || Array.isArray(triggers) ? fields : [...fields, argument("triggers")];
}

const ifDriftWasSeen = (): string =>
  `${argument("onDrift")} is "restart": once a refresh has seen the workloads that are not current, \`up\` restarts them, as follows.`;

function mayRestartDrift({ idle, state, counts }: Report, { onDrift }: PolicyInput): boolean {
  return idle === true && state === "complete" && counts.planned > 0 && onDrift === "restart";
}

/** Why the update may restart more than this plan lists. */
function caveats({ idle, workloads }: Report, { triggers, after }: PolicyInput): string[] {
  const uninjected = workloads.some(({ reason }) => reason === "would-not-inject");
  return [
    hasUnknowns(after) && SUPPOSING_COMPLETE,
    hasUnknowns(triggers) && "A trigger is not known until the update. This plan assumes that it changes.",
    !idle &&
      "This plan is of the cluster as it is now. What the update first creates, relabels or repairs is planned then.",
    !idle &&
      uninjected &&
      "Its dry runs met the webhook as it is now; if the update changes that, what would not inject may be restarted too.",
  ].filter((note) => note !== false);
}
