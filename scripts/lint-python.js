// Lints and type-checks the scripts of the agent's pod. `--fix` formats them first.
import path from "node:path";
import { ensureTool } from "./toolchain/install.js";
import { ROOT, runQuietly, SetupError } from "./toolchain/programs.js";

try {
  const bin = await ensureTool("python-linters");
  const cwd = path.join(ROOT, "components", "agent-scripts");
  const run = (program, ...args) => runQuietly(path.join(bin, program), args, { cwd });
  await run("ruff", "format", ...(process.argv.includes("--fix") ? [] : ["--check"]));
  await run("ruff", "check");
  await run("mypy");
} catch (error) {
  if (!(error instanceof SetupError)) throw error;
  console.error(error.message);
  process.exit(1);
}
