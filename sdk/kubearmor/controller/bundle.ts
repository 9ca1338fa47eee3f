import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";

/** A whole program as one ES module, which `npm run build` makes from its main.ts. */
export function bundleOf(program: "controller" | "monitor"): string {
  const root = path.dirname(createRequire(import.meta.url).resolve("pulumi-kubearmor/package.json"));
  return readFileSync(path.join(root, "dist", `${program}.mjs`), "utf8");
}

export const controllerBundle = (): string => bundleOf("controller");

/** Left to itself, V8 takes over twice the memory in a large cluster. No hard limit is set, so none can be outgrown. */
export const NODE_FLAGS = ["--max-semi-space-size=1", "--heap-growing-percent=20", "--v8-pool-size=1"];
