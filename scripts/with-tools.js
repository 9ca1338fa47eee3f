// Runs a command once everything that it needs is installed and built: node scripts/with-tools.js [--demo] COMMAND [ARG…]
// This file and ./toolchain run on Node 20, with no packages.
import { spawn } from "node:child_process";
import path from "node:path";
import { ensureTool, ensureTools } from "./toolchain/install.js";
import { ROOT, SetupError } from "./toolchain/programs.js";
import { DEMO_TOOLS, TOOLS } from "./toolchain/tools.js";
import { ensureBuilt, ensurePackages } from "./toolchain/workspace.js";

const isDemo = process.argv[2] === "--demo";
const [command, ...args] = process.argv.slice(isDemo ? 3 : 2);

try {
  await ensureTools(isDemo ? DEMO_TOOLS : Object.keys(TOOLS).filter((name) => !TOOLS[name].onDemand));
  const first = [await ensureTool("node"), path.join(ROOT, "node_modules", ".bin")];
  process.env.PATH = [...first, process.env.PATH, await ensureTool("python")].join(path.delimiter);
  await ensurePackages();
  await ensureBuilt();
} catch (error) {
  if (!(error instanceof SetupError)) throw error;
  console.error(error.message);
  process.exit(1);
}

if (command) {
  const child = spawn(command, args, { stdio: "inherit" });
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill(signal));
  child.on("exit", (code) => process.exit(code ?? 1));
}
