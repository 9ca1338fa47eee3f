import { runnerOf } from "../engine/record/lease.ts";
import { readRun, recordRef } from "../engine/record/store.ts";
import { valueAt } from "../fleet/hold.ts";
import { RESOURCES, type Cluster } from "../model/cluster.ts";
import { CannotStartError } from "../model/errors.ts";
import { parseWorkloadKey } from "../model/glob.ts";
import { ownCommand } from "../model/wording.ts";
import { RESTART_FORMAT } from "./record.ts";
import { Editor } from "./workload/editor.ts";
import { stillHeld, timingFields } from "./workload/fields.ts";
import { isStamped, unstamping } from "./workload/template.ts";

/** Deletes a run's record, after undoing any surge that a killed run left held. No old pod is touched. */
export async function forgetRun(cluster: Cluster, name: string, recordNamespace: string): Promise<void> {
  const ref = recordRef(name, recordNamespace);
  const stored = await readRun(cluster, ref, RESTART_FORMAT);
  if (!stored) return;
  const runner = stored.record.state === "running" ? await runnerOf(cluster, name) : undefined;
  if (runner !== undefined) {
    throw new CannotStartError(
      `Run ${runner} is live. Run ${ownCommand(name, "pause")}, or if it was killed, wait 15 s.`,
    );
  }
  for (const [key, entry] of Object.entries(stored.record.inFlight)) {
    if (entry.fields.length === 0) continue;
    const editor = new Editor(cluster, { ...parseWorkloadKey(key), uid: entry.uid });
    const hold = timingFields(entry);
    await editor.edit((controller) => {
      const isEased = hold.some(({ field, paced }) => paced !== undefined && valueAt(controller, field) === paced);
      const held = !isEased && stillHeld(controller, hold).length > 0;
      // A hold that has run out has let the old pod go, and then taking the stamp off would restart the new one.
      const oldPodsRemain = (controller.status?.updatedReplicas ?? 0) < (controller.status?.replicas ?? 0);
      if (!isStamped(controller, entry) || !held || !oldPodsRemain) return undefined;
      return unstamping(controller, entry);
    });
    await editor.restore(entry.fields);
  }
  await cluster.delete(RESOURCES.ConfigMap, ref);
}
