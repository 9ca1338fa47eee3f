import path from "node:path";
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

const SERVERS = ["nginx", "redis-server", "postgresql-17", "gettext-base", "procps", "ca-certificates"];
/** PostgreSQL's compiler of queries is most of its size, and only a costly query loads it. */
const LEFT_OUT = ["/usr/share/doc/*", "/usr/share/locale/*", "*/libLLVM*", "*/libz3*", "*/lib/bitcode/*"];

/** An image's layer: Debian 13 with nginx, Redis and PostgreSQL, and its package manager. */
export async function serversLayer(): Promise<string> {
  const recipe = { version: "1", files: ["layer.tar"], needs: "mmdebstrap", takes: "two minutes" };
  const make = (folder: string) =>
    runQuietly("mmdebstrap", [
      "--variant=apt",
      `--include=${SERVERS.join(",")}`,
      "--dpkgopt=force-unsafe-io",
      ...LEFT_OUT.map((pattern) => `--dpkgopt=path-exclude=${pattern}`),
      '--customize-hook=rm -r "$1/var/lib/postgresql/17" "$1/etc/postgresql/17" "$1/etc/nginx/sites-enabled/default"',
      "--skip=output/dev",
      "trixie",
      path.join(folder, "layer.tar"),
    ]);
  return path.join(await cached("node-servers", recipe, make), "layer.tar");
}
