/** Messages on a component's row, without its secrets. Components log through these alone. */
import * as pulumi from "@pulumi/pulumi";
import { hide, secretsOf } from "../lifecycle/host/secrets.ts";

export function warn(message: string, component: pulumi.Resource): Promise<void> {
  return pulumi.log.warn(hide(message, secretsOf(component)), component);
}

export function info(message: string, component: pulumi.Resource): Promise<void> {
  return pulumi.log.info(hide(message, secretsOf(component)), component);
}
