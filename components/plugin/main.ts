#!/usr/bin/env node
/** `pulumi-resource-kubearmor`: the plugin through which YAML, Python, Go, .NET and Java programs use the components. */
import { createRequire } from "node:module";
import * as pulumi from "@pulumi/pulumi";
import { serveFromPlugin } from "../lifecycle/dynamic.ts";
import { cancel } from "../lifecycle/provider-engine.ts";
import { resourceMethods } from "./resources.ts";

const { version } = createRequire(import.meta.url)("pulumi-kubearmor/package.json") as { version: string };

serveFromPlugin(version);
await pulumi.provider.main(
  {
    ...resourceMethods,
    version,
    // Loading the components loads the Kubernetes SDK, which a refresh or a destroy does not need.
    construct: async (...args) => (await import("./construct.ts")).construct(...args),
    getSchema: async () => JSON.stringify((await import("./schema.ts")).packageSchema(version)),
    cancel: () => Promise.resolve(cancel()),
  },
  process.argv.slice(2),
);
