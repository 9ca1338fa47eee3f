import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { CannotStartError, onApiError } from "../../model/errors.ts";
import type { Condition, KubeObject, PodTemplate } from "../../model/kubernetes.ts";
import { slimObject } from "../../fleet/slim.ts";

export interface Job extends KubeObject {
  /** Absent once it has finished, and starts no more pods. */
  spec?: { template: PodTemplate };
  status?: { conditions?: Condition[] };
}

export interface CronJob extends KubeObject {
  spec: { jobTemplate: { spec: { template: PodTemplate } } };
}

/** A fleet knows a Job only by its pods, and a CronJob not at all. */
export interface Jobs {
  jobs: Job[];
  cronJobs: CronJob[];
}

function slimJob(job: Job): Job {
  const { metadata, spec, status } = slimObject(job);
  const isOver = status?.conditions?.some(
    ({ type, status }) => ["Complete", "Failed"].includes(type) && status === "True",
  );
  return { metadata, spec: isOver ? undefined : spec };
}

export async function readJobs(cluster: Cluster, namespace?: string): Promise<Jobs> {
  const [jobs, cronJobs] = await Promise.all([
    cluster.list<Job>(RESOURCES.Job, { namespace }, slimJob),
    cluster.list<CronJob>(RESOURCES.CronJob, { namespace }, slimObject),
  ]).catch(
    onApiError([403], (error) => {
      throw new CannotStartError(
        "What Jobs and CronJobs run cannot be checked against the policy: that takes permission to list both.",
        { cause: error },
      );
    }),
  );
  return { jobs, cronJobs };
}
