import * as pulumi from "@pulumi/pulumi";
import { CARRIED_ARGUMENTS, type CarriedArgument } from "../../sdk/kubearmor/install/lost-settings.ts";
import type { AgentArgs } from "../types/inputs.ts";

/** Which of the arguments that a takeover asks about the program gives, and does not leave to their defaults. */
export function statedArguments({
  defaultPosture,
  hostPolicies,
  untrackedNamespaces,
}: AgentArgs): pulumi.Output<CarriedArgument[]> {
  const given = pulumi.output({ defaultPosture, hostPolicies, untrackedNamespaces });
  return given.apply((known) => {
    const values: Record<CarriedArgument, unknown> = {
      "defaultPosture.file": known.defaultPosture?.file,
      "defaultPosture.network": known.defaultPosture?.network,
      "defaultPosture.capabilities": known.defaultPosture?.capabilities,
      hostPolicies: known.hostPolicies,
      untrackedNamespaces: known.untrackedNamespaces,
    };
    return CARRIED_ARGUMENTS.filter((argument) => values[argument] !== undefined);
  });
}
