/** The restart that gives a dry run its start and its stop. */
import type { Session } from "../../engine/live/context.ts";
import { IMAGES_LABEL } from "../../kubearmor/injection/images-label.ts";
import { injectorFor } from "../../kubearmor/injection/injector-for.ts";
import { restartPolicy } from "../../model/policy.ts";
import type { Report } from "../../model/report.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { forgetRun } from "../../restart/forget.ts";
import { executeRun } from "../../restart/run.ts";
import type { ProgramList } from "./list.ts";

export const restartNameOf = (run: string): string => `${run}/dry-run`;

/** Replaces the pods that the list selects. The record stays only while the restart is unfinished. */
export async function restartFor(
  { cluster, clock, http, name: run, progress }: Session,
  { namespace, labels }: ProgramList,
  { lists, bake, gates, windows, podTimeout, recordNamespace }: Rollout,
  signal: AbortSignal,
): Promise<Report> {
  const { allowTags: _, allowUnexercised: __, ...consents } = lists;
  const { [IMAGES_LABEL]: images = "", ...matchLabels } = labels;
  const policy = restartPolicy.parse({
    ...{ ...consents, bake, gates, windows, podTimeout, recordNamespace },
    ...{ triggers: [images], namespaces: [namespace], selector: { matchLabels } },
    where: { label: IMAGES_LABEL, value: images },
    // Its pods were created, with this very label, under the same webhook.
    preflight: false,
  });
  const name = restartNameOf(run);
  const onProgress = ({ message }: { message?: string }): void => void (message && progress.say(message));
  const restart = async (): Promise<Report> => {
    const report = await executeRun({ cluster, clock, http, name, policy, injectorFor, signal, onProgress });
    if (report.state === "complete") await forgetRun(cluster, name, recordNamespace);
    return report;
  };
  const report = await restart();
  // A killed update can leave the record of a restart that nobody heard to its end.
  return report.idle && report.state === "complete" ? restart() : report;
}
