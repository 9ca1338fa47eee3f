import { ensureBuilt } from "../../scripts/toolchain/workspace.js";

export const setup = ensureBuilt;
