// `apparmor_parser`, for a simulated kernel. Real programs reach it through the script in image/.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import net from "node:net";
import { createInterface } from "node:readline";
import type { Kernel } from "./kernel.ts";
import { parseProfiles, ParserError } from "./profile-text.ts";

/** Gives the message with which it fails, if it does. */
export function runParser(kernel: Kernel, args: string[]): string | undefined {
  const has = (...flags: string[]) => flags.some((flag) => args.includes(flag));
  for (const file of args.filter((arg) => !arg.startsWith("-"))) {
    try {
      const profiles = parseProfiles(readFileSync(file, "utf8"));
      if (!kernel.options.tunables) throw new ParserError("Could not open 'tunables/global'");
      if (has("--skip-kernel-load", "--names")) continue;
      if (!kernel.options.appArmor) throw new ParserError("unable to find a suitable fs in /proc/mounts");
      if (has("--remove", "-R")) kernel.remove(profiles.map(({ name }) => name));
      else kernel.replace(profiles);
    } catch (error) {
      return `AppArmor parser error for ${file} at line 1: ${(error as Error).message}`;
    }
  }
  return undefined;
}

/** Resolves with the port on which the script finds it. */
export async function serveParser(kernel: Kernel): Promise<number> {
  const server = net.createServer((socket) => {
    createInterface(socket)
      .on("error", () => {})
      .once("line", (line) => {
        const args = line.split("\t");
        const message = runParser(kernel, args);
        const named = !message && args.includes("--names") ? parseProfiles(readFileSync(args.at(-1)!, "utf8")) : [];
        socket.end(`${(message ? [1, message] : [0, ...named.map(({ name }) => name)]).join("\t")}\n`);
      });
  });
  await once(server.unref().listen(0, "127.0.0.1"), "listening");
  return (server.address() as net.AddressInfo).port;
}
