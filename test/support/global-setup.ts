import { ensureBuilt } from "../../scripts/toolchain/workspace.js";
import { startPool } from "../sandbox/pool.ts";

export async function setup(): Promise<(() => Promise<void>) | undefined> {
  await ensureBuilt();
  // This runs once for each project, and they share the first one's pool.
  if (process.env.SANDBOX_POOL) return undefined;
  const pool = await startPool();
  process.env.SANDBOX_POOL = pool.socket;
  return async () => {
    delete process.env.SANDBOX_POOL;
    await pool.stop();
  };
}
