// Downloads and builds what a real node needs, then runs a command in a network namespace that has no way out.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { ensureTool } from "../../scripts/toolchain/install.js";
import { findProgram } from "../../scripts/toolchain/programs.js";
import { messageOf } from "../../sdk/model/errors.ts";
import { guestSystem, serversLayer } from "./harness/debian.ts";
import { kubeArmorImages, ownImages } from "./harness/images.ts";

const DEBIAN_PACKAGES = {
  "qemu-system-x86_64": "qemu-system-x86",
  mmdebstrap: "mmdebstrap",
  mke2fs: "e2fsprogs",
  ip: "iproute2",
  ssh: "openssh-client",
};

async function prepare(): Promise<void> {
  if (process.platform !== "linux" || process.arch !== "x64" || process.getuid?.() !== 0) {
    throw new Error("A real node needs root on x86-64 Linux, for its network namespace and its disk.");
  }
  const missing = Object.entries(DEBIAN_PACKAGES).flatMap(([program, name]) => (findProgram(program) ? [] : name));
  if (missing.length > 0) {
    throw new Error(`A real node needs more programs: apt-get install --no-install-recommends ${missing.join(" ")}`);
  }
  if (kubeArmorImages().length === 0) {
    console.error(
      "KUBEARMOR_IMAGES is not set, so whatever needs KubeArmor's agent is skipped. See test/node/README.md.",
    );
  }
  await ensureTool("kubelet");
  await ownImages();
  await guestSystem();
  await serversLayer();
}

await prepare().catch((error: unknown) => {
  console.error(messageOf(error));
  process.exit(1);
});
const child = spawn("unshare", ["--net", ...process.argv.slice(2)], { stdio: "inherit" });
for (const signal of ["SIGINT", "SIGTERM"] as const) process.on(signal, () => child.kill(signal));
const [code] = await once(child, "exit");
process.exit(code ?? 1);
