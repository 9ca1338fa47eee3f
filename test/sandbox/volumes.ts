import { waitFor } from "../support/wait.ts";
import { ignoring, type Api } from "./api.ts";
import type { Mirror } from "./mirror.ts";

/** Gives each new claim a volume, as a provisioner would. The real controller binds them. */
export function supplyVolumes(api: Api, claims: Mirror, signal: AbortSignal): void {
  const supplied = new Set<string>();
  claims.subscribe(({ metadata: { namespace, name, uid }, spec }, deleted) => {
    if (deleted || spec.volumeName || supplied.has(uid)) return;
    supplied.add(uid);
    const volume = {
      metadata: { name: `pvc-${uid}` },
      spec: {
        claimRef: { namespace, name, uid },
        capacity: { storage: spec.resources.requests.storage },
        accessModes: spec.accessModes,
        storageClassName: spec.storageClassName,
        volumeMode: spec.volumeMode,
        csi: { driver: "sandbox", volumeHandle: uid },
      },
    };
    const create = () => api.post("/api/v1/persistentvolumes", volume).catch(ignoring(409));
    void waitFor(
      `a volume for ${namespace}/${name}`,
      () =>
        signal.aborted ||
        create().then(
          () => true,
          () => false,
        ),
    );
  });
}
