// Installs tools of ./toolchain/tools.js that are not installed unasked: node scripts/install-tools.js NAME…
import { ensureTools } from "./toolchain/install.js";

await ensureTools(process.argv.slice(2)).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
