import { nodeSubject, stoppingSubject, THE_RUN, type Wait } from "../../engine/live/waiters.ts";
import { haltForFailures } from "../../engine/record/failures.ts";
import { isKind } from "../../fleet/workload.ts";
import type { Entry, Harm } from "../record.ts";
import { perform } from "./actions/index.ts";
import { Editor } from "./editor.ts";
import { learn, next } from "./machine/index.ts";
import { activityOf, claimOf, isInFlight, isRecorded, uidOf, type State } from "./machine/state.ts";
import type { Action } from "./machine/transition.ts";
import { endWatch } from "./machine/watching.ts";
import { Observer, type StageContext, type Shared } from "./observer.ts";

/** Runs one workload's state machine. It alone holds the state, and alone performs what the machine asks for. */
export class Driver {
  readonly #context: StageContext & Shared;
  readonly #onChange: (driver: Driver, before: State) => void;
  readonly #observer: Observer;
  readonly #editor: Editor;
  #state: State;
  #waitsFor?: string;
  /** The entry that is known to be stored. */
  #saved?: Entry;

  constructor(context: StageContext & Shared, state: State, onChange: (driver: Driver, before: State) => void) {
    this.#context = context;
    this.#state = state;
    this.#onChange = onChange;
    this.#observer = new Observer(context);
    this.#editor = new Editor(context.run.cluster, state.workload);
    this.#saved = isRecorded(state) ? state.entry : undefined;
  }

  get state(): State {
    return this.#state;
  }

  get waitsFor(): string | undefined {
    return this.#waitsFor;
  }

  /** Resolves in the phase "done". The first look is synchronous, so whatever starts next sees the claim. */
  async run(): Promise<void> {
    const { run, situation } = this.#context;
    for (;;) {
      const action = await run.waiters.until((wait) => this.#look(wait));
      if (action === "done") return;
      await this.#saveEntry(action);
      const answer = await perform({ run, situation, editor: this.#editor, state: this.#state }, action);
      if (answer) this.#set(learn(this.#state, answer, run.clock.now()));
    }
  }

  /** Fails this workload as the likely cause of another's failure. */
  suspect(harm: Harm): void {
    const { clock, waiters } = this.#context.run;
    this.#set(learn(this.#state, { type: "suspected", harm }, clock.now()));
    waiters.wake(this.#state.entry.uid);
  }

  /** A workload that is still in flight is not stopped, as its entry in the record leaves it to the next run. */
  stopWatching(): void {
    if (this.#state.phase !== "watching") return;
    this.#set(endWatch(this.#state));
    this.#context.run.waiters.wake(this.#state.entry.uid);
  }

  #look(wait: Wait): Action | "done" | undefined {
    const seen = this.#observer.observe(this.#state, wait.now, this.#editor.generation);
    const { state, action, waitsFor, wakeAt = Infinity, waitsOnOthers } = next(this.#state, seen);
    this.#waitsFor = waitsFor;
    this.#set(state);
    if (action ?? state.phase === "done") return action ?? "done";
    wait.until(wakeAt);
    if (!waitsOnOthers) wait.only(subjectsOf(state));
    this.#followDenials();
    return undefined;
  }

  #set(state: State): void {
    const before = this.#state;
    const { run, capacity } = this.#context;
    this.#state = state;
    if (isInFlight(state) || isInFlight(before)) {
      capacity.setClaim(state.entry.uid, isInFlight(state) ? claimOf(state) : undefined, state.harmed);
      if (concernsOthers(before, state)) run.waiters.wake();
    }
    const phase = activityOf(state);
    if (isRecorded(state) && (!isRecorded(before) || state.entry !== before.entry || phase !== activityOf(before))) {
      run.record.setInFlight(state.workload.key, { ...state.entry, phase });
      const halt = state.entry.harm && haltForFailures(run.record.view, run.pace);
      if (halt) run.stops.add(halt);
    }
    this.#onChange(this, before);
  }

  /** Whatever a later run would need to carry on is stored before the action that makes it needed. */
  async #saveEntry(action: Action): Promise<void> {
    const { entry } = this.#state;
    if (!isRecorded(this.#state) || entry === this.#saved || action.type === "finish") return;
    await this.#context.run.record.save();
    this.#saved = entry;
  }

  #followDenials(): void {
    const { denials } = this.#context.run;
    const { workload, histories } = this.#state;
    if (denials)
      for (const pod of workload.pods) if (pod.spec.nodeName && histories.has(uidOf(pod))) denials.follow(pod);
  }
}

/** Thousands of workloads may be watched at once, so each is woken only by its own pods and their nodes. */
function subjectsOf(state: State): string[] {
  const { uid, pods } = state.workload;
  if (state.phase === "watching" && !state.terminating)
    return [uid, ...pods.map(({ spec }) => nodeSubject(spec.nodeName))];
  // A Deployment replaces an evicted pod without waiting for it to stop.
  const ignoresStopping = state.phase === "evicting" && isKind(state.workload, "Deployment");
  return ignoresStopping ? [uid, THE_RUN] : [uid, THE_RUN, stoppingSubject(uid)];
}

/** Whether a workload that waits for a slot or a budget might now get one. */
function concernsOthers(before: State, after: State): boolean {
  if (!isInFlight(before) || !isInFlight(after)) return true;
  return (
    before.slots.length !== after.slots.length ||
    before.taken.size !== after.taken.size ||
    before.passed.size !== after.passed.size ||
    claimOf(before).keepsSlot !== claimOf(after).keepsSlot ||
    activityOf(before) !== activityOf(after)
  );
}
