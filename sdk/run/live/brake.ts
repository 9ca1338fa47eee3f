import type { Injector } from "../../injectors/injector.ts";
import { milliseconds, MINUTE, SECOND } from "../../model/duration.ts";
import type { Stop } from "../../model/reasons.ts";
import { isOpen } from "../../model/window.ts";
import { coalesced } from "../async.ts";
import type { Run } from "./context.ts";
import { operatorPause } from "../record/decision.ts";
import { whyClosed } from "./gate-check.ts";
import type { Pulse } from "./pulse.ts";

const RECHECK_GATES = 2 * SECOND;

interface Wait {
  reason: "gate-closed" | "injector-unhealthy";
  cause: string;
}

/** Whether anything new may start: not at all any more, or not just now. What is in flight always settles. */
export class Brake {
  /** Follows the run record, so a `resume` in time takes a `pause` back. */
  pauseRequested = false;
  injector?: Injector;
  private readonly run: Run;
  private readonly pulse: Pulse;
  private readonly deadline: number;
  private final?: Stop;
  private closedGate?: { cause: string; recheckAt: number };
  private waitingSince?: number;
  private windowOpenUntil = -Infinity;

  constructor(run: Run, pulse: Pulse) {
    const { maxDuration } = run.policy;
    this.run = run;
    this.pulse = pulse;
    this.deadline = maxDuration === undefined ? Infinity : run.clock.now() + milliseconds(maxDuration);
  }

  /** A halt outranks a pause, and the first of each kind stands. */
  engage(stop: Stop): void {
    if (!this.final || (this.final.state === "paused" && stop.state === "halted")) this.final = stop;
    this.pulse.poke();
  }

  get stop(): Stop | undefined {
    this.final ??= this.outOfTime();
    if (this.final?.state === "halted" || !this.pauseRequested) return this.final;
    return operatorPause(this.run.name);
  }

  /** What every step has to wait for at present. Past `podTimeout`, that halts the run. */
  waitingFor(): string | undefined {
    const { podTimeout } = this.run.policy;
    const wait = this.currentWait();
    this.waitingSince = wait && (this.waitingSince ?? this.run.clock.now());
    if (wait && this.pulse.hasCome((this.waitingSince ?? 0) + milliseconds(podTimeout)) && !this.stop) {
      this.engage({ state: "halted", reason: wait.reason, detail: `For ${podTimeout}, ${wait.cause}.` });
    }
    return wait?.cause;
  }

  /** Reads every gate afresh; one that cannot be read is closed. */
  readonly readGates = coalesced(async () => {
    const { clock, policy } = this.run;
    const causes = await Promise.all(policy.gates.map((gate) => whyClosed(this.run, gate)));
    const index = causes.findIndex((cause) => cause !== undefined);
    if (index < 0 && !this.closedGate) return;
    const cause = `gates[${index}] is closed: ${causes[index]}`;
    this.closedGate = index < 0 ? undefined : { cause, recheckAt: clock.now() + RECHECK_GATES };
    this.pulse.poke();
  });

  private currentWait(): Wait | undefined {
    const trouble = this.injector?.trouble();
    if (trouble !== undefined) return { reason: "injector-unhealthy", cause: trouble };
    if (!this.closedGate) return undefined;
    if (this.pulse.hasCome(this.closedGate.recheckAt)) {
      this.closedGate.recheckAt = Infinity;
      void this.readGates();
    }
    return { reason: "gate-closed", cause: this.closedGate.cause };
  }

  private outOfTime(): Stop | undefined {
    const { signal, policy, clock } = this.run;
    const paused = (reason: "interrupted" | "max-duration" | "window", cause: string): Stop => ({
      state: "paused",
      reason,
      detail: `${cause}; the next run goes on.`,
    });
    if (signal?.aborted) return paused("interrupted", "It was interrupted");
    if (this.pulse.hasCome(this.deadline)) {
      return paused("max-duration", `It reached its maxDuration of ${policy.maxDuration}`);
    }
    if (policy.windows.length === 0 || !this.pulse.hasCome(this.windowOpenUntil)) return undefined;
    const now = clock.now();
    if (!policy.windows.some((window) => isOpen(window, now))) return paused("window", "No window is open");
    this.windowOpenUntil = now - (now % MINUTE) + MINUTE;
    this.pulse.hasCome(this.windowOpenUntil);
    return undefined;
  }
}
