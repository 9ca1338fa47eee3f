export type { Outcome, Report, WorkloadReport } from "../sdk/model/report.ts";
export { StagedRestart, type StagedRestartArgs } from "./staged-restart.ts";
