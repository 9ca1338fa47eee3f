import type { Fleet } from "../../sdk/fleet/fleet.ts";
import { withArgumentNames } from "../../sdk/model/argument-names.ts";
import { printableLines } from "../../sdk/model/wording.ts";
import type { Forecast } from "../../sdk/policies/rollout/forecast.ts";
import { ARGUMENT_NAMES, requestOf } from "../lifecycle/rollout/inputs.ts";
import { SUPPOSING_COMPLETE } from "../lifecycle/waves.ts";
import { info } from "../support/log.ts";
import { userError } from "../support/user-error.ts";
import { afterConfinement } from "./confiners.ts";
import type { Subject } from "./impact.ts";
import type { Passage } from "./rollout.ts";

const UNKNOWN: Forecast = {
  summary: "Whatever the update would newly block goes through a trial and stages first, and is held until then.",
};

/**
 * Says what the rollout would do. It is here, and not in the resource, so that all policies share one read of the pods,
 * and so that it promises nothing where Pulumi will leave the resource alone.
 */
export async function showForecast({ component, reading }: Subject, passage: Passage): Promise<void> {
  const due = await passage.due();
  if (!due) return;
  const { forecastRollout } = await import("../../sdk/policies/rollout/forecast.ts");
  const soonConfined = await afterConfinement(reading.connection, () => undefined);
  // Without a snapshot, of which the preview has warned, there is no forecast.
  const read = async (): Promise<{ fleet: Fleet }> =>
    (await reading.snapshot(component))?.nodes ?? Promise.reject(new Error("The pods could not be read."));
  const { summary, refusal } = await withArgumentNames(ARGUMENT_NAMES, async () =>
    due.inputs ? forecastRollout(reading.cluster, requestOf({ ...due.inputs, soonConfined }), read) : UNKNOWN,
  ).catch(() => UNKNOWN);
  if (refusal !== undefined) throw userError(refusal, component);
  if (summary === undefined) return;
  await info(printableLines(due.supposesComplete ? `${summary} ${SUPPOSING_COMPLETE}` : summary), component);
}
