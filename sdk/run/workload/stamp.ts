/** Surge and recreate: the Deployment's controller replaces the pods, and this watches over it. */
import type { MetadataPatch } from "../../injectors/injector.ts";
import { SECOND } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import type { Controller } from "../../model/kubernetes.ts";
import { STAMP_ANNOTATION } from "../../model/names.ts";
import { excerpt } from "../../model/wording.ts";
import { budgetKey } from "../../plan/budget.ts";
import { holdValues } from "../../plan/hold.ts";
import { isReady } from "../../plan/pod.ts";
import type { Workload } from "../../plan/workload.ts";
import { heldFields, holdPatch, releasePatch, stillHeld, type Editor } from "./fields.ts";
import { drive, type Ending, type Flight, type Move } from "./flight.ts";
import { arrival, awaitPod, GONE, oversee } from "./oversight.ts";
import type { FlightEntry, HeldField } from "../record/record.ts";

const REVERTED: Ending = {
  outcome: "skipped",
  reason: "reverted",
  detail: `Another writer took the annotation ${STAMP_ANNOTATION} off its template; have that writer ignore it, or restart it there.`,
};

const HOLD_LOST = "Another writer put its own values back, so the old pod was not held through the soak.";

export function isStamped(controller: Controller | undefined, { stamp }: FlightEntry): boolean {
  return stamp !== undefined && controller?.spec.template.metadata?.annotations?.[STAMP_ANNOTATION] === stamp;
}

export function timingFields({ fields }: FlightEntry): HeldField[] {
  return fields.filter(({ field }) => !field.startsWith("strategy."));
}

export async function stampPods(flight: Flight, editor: Editor): Promise<Ending> {
  const rollout = new Rollout(flight, editor);
  const ending = await drive(flight.run, () => rollout.look(), flight.entry.uid);
  if (ending.outcome !== "failed") await editor.restore(flight.entry.fields, flight.look()?.controller);
  return ending;
}

class Rollout {
  private readonly flight: Flight;
  private readonly editor: Editor;
  private phase: "waiting" | "cleared" | "holding" | "released";
  private ending?: Ending;
  /** The generation whose fields the record holds. */
  private generation?: number;

  constructor(flight: Flight, editor: Editor) {
    this.flight = flight;
    this.editor = editor;
    this.phase = flight.resumed ? "holding" : "waiting";
    if (flight.resumed) this.claim(flight.workload);
  }

  look(): Move | undefined {
    const { flight, editor } = this;
    const workload = flight.look();
    if (this.ending || !workload?.controller) return this.ending ?? GONE;
    if (this.phase === "waiting" || this.phase === "cleared") return this.start(workload);
    if ((workload.controller.metadata.generation ?? 0) < (editor.latest?.metadata.generation ?? 0)) return undefined;
    // A killed run may not have got as far as the stamp.
    if (!isStamped(workload.controller, flight.entry) && !flight.wasRedeployed(workload)) {
      return flight.resumed ? { outcome: "planned" } : REVERTED;
    }
    return oversee(flight, workload) ?? this.follow(workload, workload.controller);
  }

  private claim({ pods }: Workload): void {
    this.flight.away = pods.length > 0 ? pods.map(({ spec }) => spec.nodeName ?? "") : [""];
    if (this.flight.method === "recreate") for (const uid of this.flight.entry.oldPods) this.flight.taken.add(uid);
  }

  /** As with an eviction, the step is decided once to reserve its place, and again just before it is taken. */
  private start(workload: Workload): Move | undefined {
    const { flight } = this;
    const { brake, ledger, pulse } = flight.run;
    const cleared = this.phase === "cleared";
    this.phase = "waiting";
    if (flight.away.splice(0).length > 0) pulse.poke();
    flight.taken.clear();
    const unchanged = workload.pods.length === flight.entry.replicas && workload.pods.every((pod) => flight.isOld(pod));
    if (brake.stop || !unchanged || !workload.pods.every(isReady)) return { outcome: "planned" };
    const gate = brake.waitingFor();
    const need = { workload, method: flight.method, pods: workload.pods, limits: flight.pace.limits };
    const obstacle = gate === undefined ? ledger.obstacleTo(need) : { what: gate, ours: true };
    if (obstacle) return flight.blockedBy(obstacle);
    flight.blockedBy(undefined);
    this.claim(workload);
    return cleared ? () => this.stamp(workload) : () => this.prepare(workload);
  }

  private templatePatch(): MetadataPatch {
    const { run, workload, entry } = this.flight;
    const { exemption } = run.injector;
    const retrying = run.journal.record.retrying.includes(workload.key);
    const lift =
      retrying && exemption?.by === "template"
        ? exemption.patch(false, run.journal.record.overwritten[workload.key])
        : {};
    return { ...lift, annotations: { ...lift.annotations, [STAMP_ANNOTATION]: entry.stamp ?? null } };
  }

  private async prepare(workload: Workload): Promise<void> {
    const { flight } = this;
    const { run, entry, pace } = flight;
    await run.brake.readGates();
    if (run.brake.waitingFor() !== undefined || !workload.controller) return;
    if (!flight.recorded) {
      entry.stamp = new Date(run.clock.now()).toISOString();
      entry.fields = flight.method === "surge" ? heldFields(workload.controller, holdValues(workload, pace.soak)) : [];
      entry.undo = inverse(this.templatePatch(), workload.template?.metadata);
      this.generation = workload.controller.metadata.generation;
      await flight.record();
    }
    this.phase = "cleared";
  }

  private async stamp(workload: Workload): Promise<void> {
    const { flight } = this;
    const { entry } = flight;
    const spec = { ...holdPatch(entry.fields), template: { metadata: this.templatePatch() } };
    let outdated = false;
    try {
      const stamped = await this.editor.edit((controller) => {
        outdated = controller.metadata.generation !== this.generation && !isStamped(controller, entry);
        return controller.metadata.generation === this.generation ? { spec } : undefined;
      }, workload.controller);
      if (!stamped) this.ending = GONE;
      else if (outdated) this.ending = { outcome: "planned" };
    } catch (error) {
      if (!isApiError(error, 400, 403, 422)) throw error;
      this.ending = {
        outcome: "skipped",
        reason: "refused",
        detail: `${excerpt(error.message)}; allow that, then resume the run.`,
      };
    }
    if (this.ending) entry.fields = [];
    this.phase = "holding";
    flight.progressAt = flight.run.clock.now();
  }

  private follow(workload: Workload, controller: Controller): Move | undefined {
    const { flight } = this;
    const hold = timingFields(flight.entry);
    const old = workload.pods.filter((pod) => flight.isOld(pod));
    const { fields } = flight.entry;
    const holdLost =
      this.phase === "holding" && !flight.resumed && stillHeld(controller, fields).length < fields.length;
    if (holdLost && !flight.notes.includes(HOLD_LOST)) flight.notes.push(HOLD_LOST);
    if (this.phase === "holding" && flight.soaked) return this.release(workload, hold);
    const fresh = workload.pods.filter((pod) => !flight.isOld(pod));
    if (old.length === 0 && fresh.length >= workload.replicas && fresh.every((pod) => flight.trusts(pod))) {
      return arrival(flight, workload);
    }
    const soaking = !flight.soaked && fresh.some(isReady);
    const ownWait = flight.soaked ? (controller.spec.minReadySeconds ?? 0) * SECOND : 0;
    return awaitPod(flight, workload, !soaking, ownWait);
  }

  /** Releasing lets an old pod go, which a budget that others have drawn on meanwhile may be counting on. */
  private release(workload: Workload, hold: HeldField[]): Move | undefined {
    const { flight } = this;
    const { fleet, ledger, clock } = flight.run;
    const overdrawn = hold.length > 0 && fleet.budgetsOver(workload.pods).find((budget) => ledger.room(budget) < 0);
    // A hold cannot last: past podTimeout, either way out of it takes one of the two pods.
    if (overdrawn && !flight.blockedBy({ what: `budget ${budgetKey(overdrawn)}`, ours: false })) return undefined;
    return async () => {
      await this.editor.edit((controller) => ({ spec: releasePatch(controller, hold) }), workload.controller);
      this.phase = "released";
      flight.progressAt = clock.now();
    };
  }
}

function inverse(patch: MetadataPatch, metadata: MetadataPatch = {}): MetadataPatch {
  const before = (part: keyof MetadataPatch): MetadataPatch[typeof part] =>
    patch[part] && Object.fromEntries(Object.keys(patch[part]).map((key) => [key, metadata[part]?.[key] ?? null]));
  return { labels: before("labels"), annotations: before("annotations") };
}
