import type { ControllerKind } from "../../fleet/fleet.ts";
import { RESOURCES, type Cluster, type ResourceType } from "../../model/cluster.ts";
import { ApiError, isApiError } from "../../model/errors.ts";
import type { WorkloadRef } from "../../model/glob.ts";
import type { Controller } from "../../model/kubernetes.ts";
import { retryOnConflict } from "../../model/retry.ts";
import type { HeldField } from "../record.ts";
import { handBack, releasePatch } from "./fields.ts";

type Change = (controller: Controller) => { metadata?: object; spec?: object } | undefined;

export function typeOf({ kind }: WorkloadRef): ResourceType {
  return RESOURCES[kind as ControllerKind];
}

/** Patches one workload, each time against the very version that the patch was worked out from. */
export class Editor {
  readonly #cluster: Cluster;
  readonly #ref: WorkloadRef & { uid: string };
  #generation = 0;

  constructor(cluster: Cluster, { namespace, kind, name, uid }: WorkloadRef & { uid: string }) {
    this.#cluster = cluster;
    this.#ref = { namespace, kind, name, uid };
  }

  /** The newest generation that the API server has answered with. */
  get generation(): number {
    return this.#generation;
  }

  /** `watched` saves a read, unless it lags behind our own last write. Undefined if the workload is gone. */
  async edit(change: Change, watched?: Controller): Promise<Controller | undefined> {
    const isCurrent = watched !== undefined && (watched.metadata.generation ?? 0) >= this.#generation;
    try {
      return await retryOnConflict(async (attempt) => {
        const controller = attempt === 0 && isCurrent ? watched : await this.#read();
        return controller && this.#patch(controller, change);
      });
    } catch (error) {
      if (isApiError(error, 404)) return undefined;
      throw error;
    }
  }

  /** Restores the fields' values, and then their managers, whose next server-side apply would otherwise conflict. */
  async restore(fields: HeldField[], watched?: Controller): Promise<void> {
    if (fields.length === 0) return;
    const restored = await this.edit((controller) => ({ spec: releasePatch(controller, fields) }), watched);
    if (!restored || !handBack(restored, fields)) return;
    // The watched copy keeps only some of managedFields, so the patch is worked out from a copy that the server sent.
    await this.edit((controller) => handBack(controller, fields), restored === watched ? undefined : restored);
  }

  async #patch(controller: Controller, change: Change): Promise<Controller> {
    const { metadata, spec } = change(controller) ?? {};
    if (Object.keys({ ...metadata, ...spec }).length === 0) return controller;
    const patch = { metadata: { ...metadata, resourceVersion: controller.metadata.resourceVersion }, spec };
    // A patch that waited for a busy API server may no longer be wanted. The 409 makes `edit` read and decide again.
    const reconfirm = (): Promise<void> =>
      change(controller)
        ? Promise.resolve()
        : Promise.reject(new ApiError(409, "things changed while the API server was busy or away"));
    return this.#note(await this.#cluster.patch<Controller>(typeOf(this.#ref), this.#ref, patch, { reconfirm }));
  }

  async #read(): Promise<Controller | undefined> {
    const controller = await this.#cluster.get<Controller>(typeOf(this.#ref), this.#ref);
    return controller?.metadata.uid === this.#ref.uid ? this.#note(controller) : undefined;
  }

  #note(controller: Controller): Controller {
    this.#generation = controller.metadata.generation ?? 0;
    return controller;
  }
}
