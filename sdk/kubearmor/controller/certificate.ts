import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import path from "node:path";
import { createSecureContext } from "node:tls";
import { SECOND } from "../../model/duration.ts";
import { InputError, messageOf } from "../../model/errors.ts";
import { log } from "./log.ts";

/** The kubelet renews a mounted Secret by swapping a link above the files, which a watch on them would miss. */
const POLL = SECOND;

export interface Certificate {
  cert: string;
  key: string;
  expiresAt: number;
}

export function readCertificate(folder: string, current?: Certificate): Certificate {
  try {
    const [cert = "", key = ""] = ["tls.crt", "tls.key"].map((file) => readFileSync(path.join(folder, file), "utf8"));
    if (cert === current?.cert && key === current.key) return current;
    // Throws unless the two belong together.
    createSecureContext({ cert, key });
    return { cert, key, expiresAt: Date.parse(new X509Certificate(cert).validTo) };
  } catch (error) {
    throw new InputError(`--certificate-dir must hold a matching tls.crt and tls.key (${messageOf(error)}).`);
  }
}

/** Calls back with each renewal. While the files are unusable, the last good certificate stays in force. */
export function followCertificate(folder: string, first: Certificate, renewed: (next: Certificate) => void): void {
  let current = first;
  let lastError: string | undefined;
  setInterval(() => {
    try {
      const next = readCertificate(folder, current);
      lastError = undefined;
      if (next === current) return;
      renewed((current = next));
      log("info", "serving a renewed certificate", { expires: new Date(next.expiresAt) });
    } catch (error) {
      if (lastError !== messageOf(error)) log("warn", "keeping the old certificate", { error: messageOf(error) });
      lastError = messageOf(error);
    }
  }, POLL).unref();
}
