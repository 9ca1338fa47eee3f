// The kernel's audit log, as its netlink group gives it. A real program reads it through image/sitecustomize.py.
import { once } from "node:events";
import net from "node:net";
import path from "node:path";
import { temporaryDirectory } from "../support/processes.ts";
import { fileAccess, SOCKETS, type Act } from "./profile-text.ts";

const AUDIT_AVC = 1400;
const HEADER_BYTES = 16;

/** The kernel writes in hexadecimal whatever has a space, a quote or a byte outside ASCII. */
const field = (text: string): string =>
  /^[!#-~]*$/.test(text) ? `"${text}"` : Buffer.from(text).toString("hex").toUpperCase();

function describe(act: Act, profile: string, pid: number, isDenied: boolean): string {
  const masks = (mask: string) => `requested_mask="${mask}"${isDenied ? ` denied_mask="${mask}"` : ""}`;
  const [label, process] = [`profile=${field(profile)}`, `pid=${pid} comm="main"`];
  if ("socket" in act) {
    const { type, protocol } = SOCKETS[act.socket];
    const socket = `family="inet" sock_type="${type}" protocol=${protocol}`;
    return `operation="create" class="net" ${label} ${process} ${socket} ${masks("create")}`;
  }
  const { path, mask } = fileAccess(act)!;
  const access = `${masks(mask)} fsuid=0 ouid=0`;
  return `operation="${mask === "x" ? "exec" : "open"}" class="file" ${label} name=${field(path)} ${process} ${access}`;
}

export class KernelAudit {
  readonly #readers = new Set<net.Socket>();
  #serial = 0;

  /** Resolves with the path of a socket, on which a reader gets what is logged from then on. */
  async serve(): Promise<string> {
    const file = path.join(temporaryDirectory("audit"), "socket");
    const server = net.createServer((reader) => {
      this.#readers.add(reader);
      reader.on("error", () => {}).on("close", () => this.#readers.delete(reader));
      reader.unref().resume();
    });
    await once(server.unref().listen(file), "listening");
    return file;
  }

  log(verdict: "DENIED" | "AUDIT", act: Act, profile: string, pid: number): void {
    this.#write(`apparmor="${verdict}" ${describe(act, profile, pid, verdict === "DENIED")}`);
  }

  loaded(profile: string): void {
    this.#write(`apparmor="STATUS" operation="profile_replace" profile="unconfined" name=${field(profile)} pid=2`);
  }

  #write(text: string): void {
    const stamp = `audit(${(Date.now() / 1000).toFixed(3)}:${++this.#serial})`;
    const record = Buffer.from(`${stamp}: ${text}`);
    const header = Buffer.alloc(HEADER_BYTES);
    header.writeUInt32LE(HEADER_BYTES + record.length);
    header.writeUInt16LE(AUDIT_AVC, 4);
    for (const reader of this.#readers) reader.write(Buffer.concat([header, record]));
  }
}
