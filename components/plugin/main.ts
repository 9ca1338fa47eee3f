#!/usr/bin/env node
/** `pulumi-resource-kubearmor`: the plugin through which YAML, Python, Go, .NET and Java programs use the components. */
import { createRequire } from "node:module";
import * as pulumi from "@pulumi/pulumi";
import { serveFromPlugin } from "../lifecycle/host/dynamic.ts";
import { cancel } from "../lifecycle/host/provider-engine.ts";
// Not lazily: a provider that is passed in has its settings only if the Kubernetes SDK is loaded before the call.
import { construct } from "./construct.ts";
import { resourceMethods } from "./resources.ts";
import { packageSchema } from "./schema.ts";

const { version } = createRequire(import.meta.url)("pulumi-kubearmor/package.json") as { version: string };

serveFromPlugin(version);
await pulumi.provider.main(
  {
    ...resourceMethods,
    version,
    construct: (...args) => Promise.resolve(construct(...args)),
    // Pulumi shows a rejection's message, but calls whatever is thrown at once "Unknown error".
    getSchema: () => Promise.resolve().then(() => JSON.stringify(packageSchema(version))),
    cancel: () => Promise.resolve(cancel()),
  },
  process.argv.slice(2),
);
