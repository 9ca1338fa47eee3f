/** The clusters, by their providers, for which the program declares a policy. An install need not advise one there. */
import type * as pulumi from "@pulumi/pulumi";
import { perUpdate } from "../support/per-update.ts";

const providers = perUpdate(() => new Set<pulumi.ProviderResource | undefined>());

const providerOf = (component: pulumi.Resource): pulumi.ProviderResource | undefined =>
  component.getProvider("kubernetes:core/v1:Namespace");

export const declarePolicy = (component: pulumi.Resource): void => void providers().add(providerOf(component));

export const declaresPolicy = (install: pulumi.Resource): boolean => providers().has(providerOf(install));
