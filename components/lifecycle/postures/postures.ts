import { isDeepStrictEqual } from "node:util";
import { withCluster } from "../../../sdk/cluster/index.ts";
import type { Cluster } from "../../../sdk/model/cluster.ts";
import { digest } from "../../../sdk/model/digest.ts";
import { InputError, onApiError, parseInput } from "../../../sdk/model/errors.ts";
import type { PostureSettings } from "../../../sdk/model/security-policy/namespace-settings.ts";
import { type RolloutInput, rolloutSettings } from "../../../sdk/model/security-policy/rollout.ts";
import type { ChangeId, Wave } from "../../../sdk/model/wave.ts";
import { printable, printableLines } from "../../../sdk/model/wording.ts";
import { cleanUpRollout, isUnfinished } from "../../../sdk/policies/rollout/cleanup.ts";
import { POSTURES_RUN } from "../../../sdk/policies/rollout/names.ts";
import { hasLoosened, settlePostures } from "../../../sdk/policies/rollout/postures.ts";
import type { RolloutRequest } from "../../../sdk/policies/rollout/request.ts";
import { type Context, hasUnknowns, type Lifecycle, RENDER_ONLY, type Target } from "../host/lifecycle.ts";
import { supposingComplete } from "../waves.ts";

export interface PosturesInputs {
  postures: PostureSettings;
  /** As the user wrote it, without defaults. */
  rollout: RolloutInput | false;
  connection: Target;
  /** These two bear on how a change goes, and are no change themselves. */
  declaredLists: string[];
  soonConfined: boolean;
}

export interface PosturesOutputs {
  /** What Pulumi is to write: the wanted postures, or the held ones until they have passed. */
  written: PostureSettings;
  standing: Pick<Wave, "state" | "reason">;
  change: ChangeId;
  /** A refresh has found a posture at `audit` that Pulumi is about to turn back to `block`. */
  drifted?: boolean;
}

const idOf = (postures: PostureSettings): ChangeId => ({ kind: POSTURES_RUN, digest: digest(postures) });

function requestOf(inputs: PosturesInputs, earlier?: PostureSettings): Omit<RolloutRequest, "say"> {
  const { postures, rollout, declaredLists, soonConfined } = inputs;
  return {
    name: POSTURES_RUN,
    id: idOf(postures),
    policies: [],
    postures,
    earlierPostures: earlier?.namespaces,
    declaredLists,
    soonConfined,
    rollout: parseInput(rolloutSettings, rollout || {}, "postureRollout"),
  };
}

/** Whoever may not read a record has made none. */
const hasRun = (cluster: Cluster, inputs: PosturesInputs): Promise<boolean> =>
  isUnfinished(cluster, POSTURES_RUN, requestOf(inputs).rollout.recordNamespace).catch(onApiError([403], () => false));

/** A hit or harm throws, and Pulumi then writes no posture and stores nothing, so the next `up` comes here again. */
async function pass(
  inputs: PosturesInputs,
  earlier: PostureSettings | undefined,
  context: Context,
): Promise<PosturesOutputs> {
  const { postures, rollout, connection } = inputs;
  const { log, signal } = context;
  const change = idOf(postures);
  if (connection === RENDER_ONLY) return { written: postures, standing: { state: "planned" }, change };
  const request = requestOf(inputs, earlier);
  if (rollout) {
    const { rollOutPolicies } = await import("../../../sdk/policies/rollout/entry.ts");
    const outcome = await rollOutPolicies(connection, { ...request, signal, say: (text) => log.info(printable(text)) });
    if (outcome.state !== "complete") {
      log.warn(printableLines(outcome.message));
      const standing = { state: "paused", reason: outcome.report.reason } as const;
      return { written: outcome.held.postures as PostureSettings, standing, change };
    }
  }
  await withCluster(connection, async (cluster) => {
    if (!rollout) await settlePostures(cluster, postures);
    if (await hasRun(cluster, inputs)) await cleanUpRollout(cluster, POSTURES_RUN, request.rollout.recordNamespace);
  });
  return { written: postures, standing: { state: rollout ? "complete" : "planned" }, change };
}

/** By URN. Only `check` is told what the last update had, and `preview` follows it. */
const lastWanted = new Map<string, PostureSettings | undefined>();

/** Comes before the agents' ConfigMap and the namespaces' annotations, and decides which postures they get. */
export const postures: Lifecycle<PosturesInputs, PosturesOutputs> = {
  argumentNames: () => ({ prefix: "postureRollout." }),

  check(inputs, previous, { urn }) {
    lastWanted.set(urn, previous?.postures);
    return inputs;
  },

  async preview(given, { log, urn }) {
    const { connection, rollout } = given;
    if (connection === RENDER_ONLY || !rollout) return;
    const inputs = { ...given, rollout: supposingComplete(rollout) };
    const unknown = "A posture that would newly block goes through a trial and stages first, and is held until then.";
    if (hasUnknowns(inputs)) return log.info(unknown);
    const { forecastRollout } = await import("../../../sdk/policies/rollout/forecast.ts");
    const request = requestOf(inputs, lastWanted.get(urn));
    const { summary, refusal } = await withCluster(connection, (cluster) => forecastRollout(cluster, request)).catch(
      () => ({ summary: unknown, refusal: undefined }),
    );
    if (refusal !== undefined) throw new InputError(refusal);
    if (summary !== undefined) log.info(printableLines(summary));
  },

  async diff(state, inputs) {
    const { connection } = inputs;
    const keys = ["postures", "rollout", "connection"] as const;
    if (state.drifted || state.standing.state === "paused") return "update";
    if (keys.some((key) => !isDeepStrictEqual(state[key], inputs[key]))) return "update";
    if (connection === RENDER_ONLY) return "none";
    // A change may have been killed halfway, and then taken back in the program.
    return (await withCluster(connection, (cluster) => hasRun(cluster, inputs)).catch(() => false)) ? "update" : "none";
  },

  create: (inputs, context) => pass(inputs, undefined, context),
  update: ({ written }, inputs, context) => pass(inputs, written, context),

  async read({ connection, written }) {
    if (connection === RENDER_ONLY) return {};
    // What cannot be read may have changed.
    const drifted = await withCluster(connection, (cluster) => hasLoosened(cluster, written)).catch(() => true);
    return { drifted: drifted || undefined };
  },

  delete: () => Promise.resolve(),
};
