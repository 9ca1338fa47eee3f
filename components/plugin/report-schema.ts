import { z } from "zod";
import type { Report, WorkloadReport } from "../../sdk/model/report.ts";
import type { Wave } from "../../sdk/model/wave.ts";

/** Fails to compile when a field is added to `Type` and not described here. */
type Fields<Type> = { [Key in keyof Required<Type>]: z.ZodType<Type[Key]> };

const workload = z.strictObject({
  namespace: z.string().describe("The workload's namespace."),
  kind: z.string().describe("The workload's kind."),
  name: z.string().describe("The workload's name."),
  outcome: z.enum(["planned", "restarted", "current", "skipped", "failed"]).describe("What became of it."),
  stage: z.string().optional().describe("The stage that it belongs to."),
  method: z.enum(["evict", "surge", "recreate"]).optional().describe("How its pods are replaced."),
  phase: z.string().optional().describe("In status, while the run has it in hand: soaking, watching, and so on."),
  rolledBack: z.boolean().optional().describe("Whether its failure was undone."),
  reason: z.string().optional().describe("A stable code, such as needs-downtime."),
  detail: z.string().optional().describe("The cause and the way out."),
  pods: z.int().optional().describe("How many of its pods are, or were, to be replaced."),
  notes: z.array(z.string()).optional().describe("What is worth knowing but stops nothing."),
} satisfies Fields<WorkloadReport>);

const count = (outcome: string): z.ZodInt => z.int().describe(`How many workloads are ${outcome}.`);

const state = z.enum(["planned", "complete", "paused", "halted"]);

/** The `wave` output, for the plugin's schema. */
export const waveSchema = z
  .strictObject({
    state: state.describe("How they ended, or planned if none has run."),
    reason: z.string().optional().describe("Why they paused or halted, as a stable code."),
    changes: z
      .record(z.string(), z.string())
      .describe("By kind of change: a digest of what it is, without its pace or scope."),
    stack: z.string().describe("The project and stack that it comes from."),
  } satisfies Fields<Wave>)
  .describe("How its changes stand, for another's `after`.");

/** The `report` output, for the plugin's schema. */
export const reportSchema = z
  .strictObject({
    state: state.describe("How the run ended."),
    reason: z.string().optional().describe("Why it paused or halted, as a stable code."),
    detail: z.string().optional().describe("Why it paused or halted, in a sentence."),
    counts: z
      .strictObject({
        planned: count("planned"),
        restarted: count("restarted"),
        current: count("current"),
        skipped: count("skipped"),
        failed: count("failed"),
      })
      .describe("The workloads by outcome, all of them."),
    stages: z.array(z.string()).optional().describe("The names of the stages, in order."),
    estimatedSeconds: z.number().optional().describe("A forecast of how long the planned workloads take."),
    notes: z.array(z.string()).optional().describe("What was assumed, or could not be checked."),
    truncated: z.boolean().optional().describe("Whether `workloads` leaves some out."),
    workloads: z.array(workload).describe("At most 200 workloads, failures and skips first."),
    wave: waveSchema.optional().describe("The wave output, unless that is secret."),
  } satisfies Fields<Omit<Report, "idle">>)
  .describe("What the last run did.");
