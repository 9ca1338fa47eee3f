/** The order of an upgrade: canaries until each group has one that has passed, and then the stages. */
import { DONE } from "../../engine/record/record.ts";
import type { StepStage } from "../../engine/steps.ts";
import { isLeaving, isNodeUp } from "../../fleet/node-states.ts";
import { CANARY } from "../../model/pace.ts";
import { listSome, plural } from "../../model/wording.ts";
import type { Past } from "./memo.ts";
import type { NodeStep, Upgrade } from "./node-step.ts";
import { atOnce, chooseCanary, splitTargets } from "./plan.ts";

/** A group whose canaries show nothing this many times is left alone. Nodes that had no room, or left, do not count. */
const MOST_CANARIES = 3;

export class Turns {
  readonly #upgrade: Upgrade;
  readonly #steps: NodeStep[];
  /** How earlier parts of the run left each node. */
  readonly #endings: ReadonlyMap<string, Past>;
  /** The steps that have had their turn, or have passed in an earlier part. */
  readonly #taken = new Set<NodeStep>();

  constructor(upgrade: Upgrade, steps: NodeStep[], endings: ReadonlyMap<string, Past>) {
    this.#upgrade = upgrade;
    this.#steps = steps;
    this.#endings = endings;
    for (const step of steps) if (this.#outcomeOf(step) === DONE) this.#taken.add(step);
  }

  /** The nodes that the run has not begun. */
  unstarted(): NodeStep[] {
    return this.#steps.filter((step) => !this.#stageOf(step));
  }

  /** Every step, in the stage that it has or is likely to get. */
  expected(): StepStage[] {
    const begun = Map.groupBy(this.#steps, (step) => this.#stageOf(step));
    const earlier = [...begun].flatMap(([name, steps]) => (name === undefined ? [] : [{ name, steps }]));
    return [...earlier, ...this.#split(this.unstarted()).map(([{ name }, steps]) => ({ name, steps }))];
  }

  *stages(): Iterable<StepStage> {
    const { mostAwayIn, pulls } = this.#upgrade;
    // A canary of an earlier part may not have had all of its bake.
    yield { name: CANARY.name, steps: [] };
    const groups = Map.groupBy(this.#steps, ({ group }) => group);
    const proved = new Set<string>();
    // A canary that was cut short has its verdict before another is touched.
    const isBegun = (steps: NodeStep[]): number => Number(steps.some((step) => this.#stageOf(step)));
    for (const [group, steps] of [...groups].sort(([, one], [, other]) => isBegun(other) - isBegun(one)))
      if (yield* this.#canaries(steps)) proved.add(group);

    const due = this.#steps.filter((step) => !this.#taken.has(step) && proved.has(step.group));
    const split = this.#split(due.filter((step) => !this.#stageOf(step)));
    pulls.expect(split.flatMap(([, steps]) => steps));
    for (const [index, [{ name }, picked]] of split.entries()) {
      // What was cut short goes first, in the first stage if its own is no more.
      const isOurs = (stage: string | undefined): boolean =>
        stage === name || (index === 0 && stage !== undefined && !split.some(([each]) => each.name === stage));
      const steps = [...due.filter((step) => isOurs(this.#stageOf(step))), ...picked];
      const description = `Stage ${name}: ${plural(steps.length, "node")}.`;
      yield { name, description, steps, atOnce: (pool, passed) => atOnce(mostAwayIn(pool), passed) };
    }
    this.#conclude(
      [...groups].flatMap(([group, steps]) => (proved.has(group) ? [] : [steps])),
      proved.size > 0,
    );
  }

  /** Returns whether a node of the group has passed, and is still there after its bake. */
  *#canaries(group: NodeStep[]): Generator<StepStage, boolean> {
    const { agents, pulls, session } = this.#upgrade;
    const shown = (): number =>
      group.filter(({ excuse }) => excuse && !["no-room", "node-left"].includes(excuse.reason)).length;
    const hasPassed = (step: NodeStep): boolean =>
      this.#taken.has(step) && !step.excuse && !isLeaving(session.fleet, step.node);
    while (!group.some(hasPassed)) {
      const left = group.filter((step) => !this.#taken.has(step) && !step.excuse);
      const order = this.#split(left).flatMap(([, steps]) => steps);
      const canary =
        left.find((step) => this.#stageOf(step) === CANARY.name) ?? chooseCanary(agents, order, session.serverNow());
      // Each node that is being drained would be a canary, and none could pass.
      const isHopeless =
        canary &&
        isLeaving(session.fleet, canary.node) &&
        group.filter(({ isCanary }) => isCanary).length >= MOST_CANARIES;
      if (!canary || isHopeless || shown() >= MOST_CANARIES) return false;
      canary.isCanary = true;
      this.#taken.add(canary);
      pulls.expect(order);
      yield { name: CANARY.name, description: `Canary: node ${canary.node} (${canary.group}).`, steps: [canary] };
    }
    return true;
  }

  /** A group with no canary that passed keeps its old agents. The run halts if they matter, or if nothing passed at all. */
  #conclude(unproved: NodeStep[][], hasProved: boolean): void {
    const { agents, session } = this.#upgrade;
    const { fleet, record, stops } = session;
    const isSteady = ({ node }: NodeStep): boolean => !isLeaving(fleet, node);
    const left = unproved.flat().filter((step) => !this.#taken.has(step) && !this.#stageOf(step));
    for (const { key, node, group } of left) {
      const cause = isNodeUp(fleet, node)
        ? { reason: "unproved", detail: `Node ${node} keeps its old agent, since no canary like it (${group}) passed.` }
        : { reason: "node-left", detail: `Node ${node} is down, and keeps its old agent.` };
      record.noteEnding({ workload: key, outcome: "skipped", stage: CANARY.name, ...cause });
    }
    const matters = (step: NodeStep): boolean =>
      isSteady(step) && (hasProved ? agents.works(step.node, session.serverNow()) : true);
    const stuck = unproved.filter((steps) =>
      steps.some((step) => matters(step) && (!hasProved || left.includes(step))),
    );
    if (stuck.length === 0 || this.#upgrade.isEstablished) return;
    const excuse = stuck.flat().findLast((step) => step.excuse)?.excuse;
    const wayOut = stuck.flat().some((step) => step.excuse && step.memo().unproved)
      ? " Where no proof can be made, turn `verify` off."
      : "";
    const detail = `No canary passed among ${listSome(stuck.map(([step]) => `(${step?.group})`))}, so those nodes were not all upgraded. ${excuse?.detail ?? ""}${wayOut}`;
    stops.add({ state: "halted", reason: "unconfirmed", detail });
  }

  #split(steps: NodeStep[]): ReturnType<typeof splitTargets<NodeStep>> {
    const { agents, request } = this.#upgrade;
    const begun = Map.groupBy(this.#steps, (step) => `${step.lane} ${this.#stageOf(step)}`);
    return splitTargets(agents, steps, request.rollout, (pool, stage) => begun.get(`${pool} ${stage}`)?.length ?? 0);
  }

  #outcomeOf({ node }: NodeStep): Past["outcome"] | undefined {
    return this.#endings.get(node)?.outcome;
  }

  /** The stage in which an earlier part of the run began it, unless it was then skipped. */
  #stageOf(step: NodeStep): string | undefined {
    return this.#outcomeOf(step) === "skipped" ? undefined : this.#endings.get(step.node)?.stage;
  }
}
