import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";

/** A certificate that is its own authority, for a server with the given names or for a client. */
export function selfSigned(commonName: string, names = "IP:127.0.0.1") {
  const folder = mkdtempSync(path.join(tmpdir(), "certificate-"));
  try {
    const command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -keyout key -out cert";
    const identity = ["-subj", `/CN=${commonName}`, "-addext", `subjectAltName=${names}`];
    execFileSync("openssl", [...command.split(" "), ...identity], { cwd: folder, stdio: "pipe" });
    const read = (name: string) => readFileSync(path.join(folder, name), "utf8");
    return { cert: read("cert"), key: read("key") };
  } finally {
    rmSync(folder, { recursive: true });
  }
}
