import { isDeepStrictEqual } from "node:util";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { awaitController, type ControllerWait } from "../../../sdk/kubearmor/install/controller.ts";
import { RENDER_ONLY, type Context, type Lifecycle, type Target } from "../host/lifecycle.ts";

export interface ReadinessInputs extends ControllerWait {
  connection: Target;
  /** A change of either is a reason to wait again. */
  deploymentUid?: string;
  revision: string;
}

/** Holds the update until the controller has rolled out. Pulumi's own wait could not name the argument at fault. */
export const readiness: Lifecycle<ReadinessInputs, object> = {
  check: (inputs) => inputs,
  diff: (state, inputs) => Promise.resolve(isDeepStrictEqual(state, inputs) ? "none" : "update"),
  create: wait,
  update: (_state, inputs, context) => wait(inputs, context),
  read: () => Promise.resolve({}),
  delete: () => Promise.resolve(),
};

async function wait({ connection, ...controller }: ReadinessInputs, context: Context): Promise<object> {
  if (connection !== RENDER_ONLY)
    await withCluster(connection, (cluster) => awaitController(cluster, controller, context));
  return {};
}
