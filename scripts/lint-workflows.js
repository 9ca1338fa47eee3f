// Checks .github/workflows with actionlint, and the shell in them with ShellCheck.
import { readdirSync } from "node:fs";
import path from "node:path";
import { ensureTool } from "./toolchain/install.js";
import { ROOT, runQuietly, SetupError } from "./toolchain/programs.js";

try {
  const bin = await ensureTool("actionlint");
  const cwd = path.join(ROOT, ".github", "workflows");
  // Named, since by itself it finds them only in a Git checkout.
  const files = readdirSync(cwd);
  await runQuietly(path.join(bin, "actionlint"), ["-shellcheck", path.join(bin, "shellcheck"), ...files], { cwd });
} catch (error) {
  if (!(error instanceof SetupError)) throw error;
  console.error(error.message);
  process.exit(1);
}
