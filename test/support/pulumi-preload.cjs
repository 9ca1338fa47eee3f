// Preloaded into the Node.js processes that a test's Pulumi starts. It keeps Pulumi's SDK from loading what no test
// uses, which is a third of their processor time. A stack with `wholeSdk` runs without it.
const { Module, flushCompileCache } = require("node:module");

function replace(name, exports) {
  const file = require.resolve(name);
  require.cache[file] = Object.assign(new Module(file), { exports, loaded: true });
}

// The pinned language host predates the CLI, and so misses `typescript: false` in Pulumi.yaml and starts ts-node.
delete process.env.PULUMI_NODEJS_TYPESCRIPT;

// Pulumi's closure serialiser loads the TypeScript compiler and turns V8's debugger on. This package serialises nothing.
replace("@pulumi/pulumi/typescript-shim", new Proxy({}, { get: (_, name) => require("typescript")[name] }));
replace("@pulumi/pulumi/runtime/closure/v8Hooks", { isInitializedAsync: async () => {} });

// Pulumi takes a stack trace for every promise, and this would map each frame to its source.
replace("source-map-support/register", {});

// Node writes its compile cache on exit, but Pulumi kills its providers.
setInterval(flushCompileCache, 500).unref();
