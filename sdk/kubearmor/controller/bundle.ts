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
const SMALL_HEAP = ["--heap-growing-percent=20", "--v8-pool-size=1"];

export const MONITOR_FLAGS = [...SMALL_HEAP, "--max-semi-space-size=1"];

/**
 * With a smaller young generation, a burst's requests outlive it and fill the old one. V8's last tier of compiler costs
 * memory, and makes a review no quicker.
 */
export const CONTROLLER_FLAGS = [...SMALL_HEAP, "--max-semi-space-size=4", "--no-opt"];

/** Has glibc map large buffers by themselves, so that it can give them back. Each TLS connection has one of 64 KiB. */
export const CONTROLLER_ENV = { MALLOC_MMAP_THRESHOLD_: "32768" };
