// Readies a clone for `npm pack`, whose `prepare` step then builds. Like ./toolchain, it needs no packages.
import { existsSync, rmSync } from "node:fs";
import path from "node:path";
import { ROOT } from "./toolchain/programs.js";
import { ensurePackages } from "./toolchain/workspace.js";

if (!existsSync(path.join(ROOT, "node_modules", "typescript"))) await ensurePackages();
// The build is incremental, so the output of a deleted source would stay.
rmSync(path.join(ROOT, "dist"), { recursive: true, force: true });
