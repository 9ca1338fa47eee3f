import { runQuietly } from "../../../scripts/toolchain/programs.js";
import { cached } from "./cache.ts";

const PACKAGES = [
  ...["linux-image-cloud-amd64", "initramfs-tools", "systemd", "systemd-sysv", "udev", "dbus", "kmod", "apparmor"],
  ...["containerd", "runc", "containernetworking-plugins", "iproute2", "iptables", "procps", "dropbear-bin"],
];

const RECIPE = { version: "1", files: ["root", "vmlinuz", "initrd.img"], needs: "mmdebstrap", takes: "three minutes" };

/** A folder with the guest's root, kernel and initrd. It is Debian 13, whose AppArmor 4 gives runc a profile too. */
export const guestSystem = (): Promise<string> => cached("node-guest", RECIPE, bootstrap);

async function bootstrap(folder: string): Promise<void> {
  const flags = [
    "--variant=essential",
    "--format=null",
    `--include=${PACKAGES.join(",")}`,
    "--dpkgopt=force-unsafe-io",
    '--customize-hook=cp -L "$1/vmlinuz" "$1/initrd.img" "$OUT"',
    '--customize-hook=tar -C "$1" --one-file-system --exclude="./var/cache/apt/*" -cf "$OUT/root.tar" .',
  ];
  await runQuietly("mmdebstrap", [...flags, "trixie"], { env: { ...process.env, OUT: folder } });
  await runQuietly("sh", ["-ec", "mkdir root; tar -C root -xf root.tar; rm root.tar"], { cwd: folder });
}
