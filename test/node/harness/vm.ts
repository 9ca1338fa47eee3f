import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { runQuietly } from "../../../scripts/toolchain/programs.js";
import { startProcess, type RunningProcess } from "../../support/processes.ts";
import { waitFor } from "../../support/wait.ts";
import { guestSystem } from "./debian.ts";
import { guestFiles } from "./guest-files.ts";
import { NODE_ADDRESS, TAP } from "./network.ts";

const BOOT_TIMEOUT_MS = 600_000;
const KERNEL_FLAGS = [
  "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 nowatchdog tsc=reliable",
  // Emulation pays dearly for each of these, and above all for the interrupts of Go's microsecond sleeps.
  "highres=off mitigations=off init_on_alloc=0 randomize_kstack_offset=off psi=0",
].join(" ");
const LSMS = "lockdown,capability,landlock,yama,apparmor";

/** With two emulated processors the guest has been seen to panic. */
const ACCELERATORS = { kvm: "-accel kvm -cpu host -smp 2", tcg: "-accel tcg -cpu Nehalem -smp 1" };
const COMMON = "-machine q35 -nodefaults -display none -serial stdio";

export interface VmOptions {
  directory: string;
  bpf: boolean;
  kubeconfig: string;
  /** Archives, which are imported before the kubelet can ask for them. */
  images: string[];
}

/** Debian under QEMU, with containerd and a kubelet. */
export class Vm {
  accelerator: keyof typeof ACCELERATORS = "tcg";
  readonly #options: VmOptions;
  #qemu?: RunningProcess;

  constructor(options: VmOptions) {
    this.#options = options;
  }

  async start(): Promise<void> {
    const system = await guestSystem();
    const [disk, hasKvm] = await Promise.all([this.#makeDisk(system), kvmBoots(system)]);
    if (hasKvm) this.accelerator = "kvm";
    const lsms = this.#options.bpf ? `${LSMS},bpf` : LSMS;
    this.#qemu = startProcess("qemu-system-x86_64", [
      ...`${COMMON} ${ACCELERATORS[this.accelerator]} -m 2560 -device virtio-rng-pci`.split(" "),
      ...["-nic", `tap,ifname=${TAP},script=no,downscript=no,model=virtio-net-pci`],
      ...["-drive", `file=${disk},format=raw,if=virtio,cache=unsafe`],
      ...["-kernel", path.join(system, "vmlinuz"), "-initrd", path.join(system, "initrd.img")],
      ...["-append", `${KERNEL_FLAGS} lsm=${lsms}`],
    ]);
    await this.#booted();
  }

  /** Runs a shell command as root, and resolves with its output. It rejects if the command fails. */
  sh(command: string): Promise<string> {
    const settings = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "BatchMode=yes", "LogLevel=ERROR"];
    // A connection that a reboot cuts would otherwise wait for ever.
    const timeouts = ["ConnectTimeout=20", "ServerAliveInterval=20"];
    const flags = [...settings, "IdentitiesOnly=yes", ...timeouts].flatMap((setting) => ["-o", setting]);
    return runQuietly("ssh", ["-F", "none", "-n", "-i", this.#key, ...flags, `root@${NODE_ADDRESS}`, command]);
  }

  /** As by a power cut after a sync: no container is stopped first. */
  async reboot(): Promise<void> {
    const before = await this.#booted();
    await this.sh("sync; (sleep 1; echo b >/proc/sysrq-trigger) >/dev/null 2>&1 &");
    await this.#booted(before);
  }

  async stop(): Promise<void> {
    await this.#qemu?.kill();
  }

  get #key(): string {
    return path.join(this.#options.directory, "ssh-key");
  }

  /** Resolves with the id of this boot. */
  #booted(earlier?: string): Promise<string> {
    const { child, output } = this.#qemu!;
    const bootId = async () => {
      if (child.exitCode !== null) throw new Error(`QEMU exited:\n${output().slice(-3000)}`);
      const id = await this.sh("cat /proc/sys/kernel/random/boot_id").catch(() => undefined);
      return id !== earlier && id;
    };
    return waitFor(() => `the guest to boot:\n${output().slice(-3000)}`, bootId, BOOT_TIMEOUT_MS);
  }

  async #makeDisk(system: string): Promise<string> {
    const { directory, kubeconfig, images } = this.#options;
    const [disk, overlay] = [path.join(directory, "disk.raw"), path.join(directory, "overlay")];
    await runQuietly("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", this.#key]);
    for (const [name, text] of Object.entries(guestFiles(kubeconfig, readFileSync(`${this.#key}.pub`, "utf8")))) {
      mkdirSync(path.dirname(overlay + name), { recursive: true });
      writeFileSync(overlay + name, text);
    }
    const kubelet = path.join(await ensureTool("kubelet"), "kubelet");
    const script = path.join(import.meta.dirname, "make-disk.sh");
    const own = ["--mount", "--pid", "--fork", "--net"];
    await runQuietly("unshare", [...own, "sh", script, path.join(system, "root"), overlay, kubelet, disk, ...images]);
    return disk;
  }
}

/** A nested /dev/kvm can open and yet run no guest, or crawl. So a kernel must be seen to get to its end under it. */
async function kvmBoots(system: string): Promise<boolean> {
  const flags = `${COMMON} ${ACCELERATORS.kvm} -m 512 -no-reboot`.split(" ");
  const kernel = ["-kernel", path.join(system, "vmlinuz"), "-append", "console=ttyS0 panic=-1"];
  const { output } = await startProcess("timeout", ["10", "qemu-system-x86_64", ...flags, ...kernel]).exited;
  return output.includes("Unable to mount root fs");
}
