import { type Context, controlLoop, createPod } from "./control-loop.ts";

/** One pod, once, which is all that a preflight asks of a Job. */
export function runJobs(context: Context) {
  controlLoop(context.store, "Job", undefined, (job) => {
    if (job.status?.startTime) return;
    const { name } = job.metadata;
    createPod(context, job, { labels: { "job-name": name, "batch.kubernetes.io/job-name": name } });
    context.store.setStatus(job, { startTime: context.store.timestamp() });
  });
}
