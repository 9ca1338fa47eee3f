import type { Violation } from "../rule.ts";
import type { Subject } from "../subject.ts";
import { type Backend, backendRule } from "./backend.ts";

interface Validity {
  from: number;
  to: number;
}

const PEM = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;
const THIRTY_DAYS = 30 * 24 * 3_600_000;

/** The annotations that ask cert-manager or OpenShift to fill in a caBundle. */
const INJECTION = /^(?:cert-manager\.io\/inject-|service\.beta\.openshift\.io\/inject-cabundle$)/;

/**
 * When each certificate of the bundle is valid. A block that cannot be parsed is skipped, as the API server skips it.
 */
function validities(caBundle: string): Validity[] {
  // Loaded here, so that an audit of files starts without it.
  const { X509Certificate } = process.getBuiltinModule("node:crypto");
  return (Buffer.from(caBundle, "base64").toString().match(PEM) ?? []).flatMap((pem) => {
    try {
      const { validFromDate, validToDate } = new X509Certificate(pem);
      return { from: validFromDate.getTime(), to: validToDate.getTime() };
    } catch {
      return [];
    }
  });
}

const timeOf = (milliseconds: number): string => new Date(milliseconds).toISOString().replace(".000", "");
const lastToExpire = (all: Validity[]): Validity | undefined => all.toSorted((a, b) => b.to - a.to)[0];

/** One valid certificate is enough, since a bundle keeps its old authority through a rotation. */
function whyUnusable(all: Validity[], now: number): string | undefined {
  const last = lastToExpire(all);
  if (!last) return "holds no certificate";
  if (all.some(({ from, to }) => from <= now && now <= to)) return undefined;
  return last.to < now ? `expired at ${timeOf(last.to)}` : `is not valid until ${timeOf(last.from)}`;
}

/** Short-lived authorities are renewed late by design, so only the last tenth of a life counts. */
function nearExpiry(all: Validity[], now: number, { harm }: Backend): Violation[] {
  const last = lastToExpire(all);
  if (!last || last.to - now > Math.min(THIRTY_DAYS, (last.to - last.from) / 10)) return [];
  const message = `Its caBundle expires at ${timeOf(last.to)}. From then on, ${harm}. To fix it, renew the authority.`;
  return [{ severity: "warn", message }];
}

/** Without a caBundle the API server uses its host's authorities, which may be meant, unless one was asked for. */
function notInjected({ harm }: Backend, { body }: Subject): Violation[] {
  const asked = [...body.at("metadata", "annotations").entries()].find(
    ([key, value]) => INJECTION.test(key) && value !== "false",
  );
  if (!asked) return [];
  const message =
    `It has no caBundle, although its annotation ${asked[0]} asks for one. Unless the API server's host trusts the ` +
    `backend, ${harm}. To fix it, see that the injector runs, and that the certificate is issued.`;
  return [{ severity: "warn", message }];
}

export const caBundle = backendRule(
  {
    id: "ca-bundle",
    severity: "block",
    summary: "The caBundle of a webhook or of an aggregated API must hold a valid certificate.",
    help: "The API server cannot connect to a backend that is up. Renew the certificate, and update caBundle.",
  },
  (backend, { live }, holder) => {
    if (backend.client.at("insecureSkipTLSVerify").raw === true) return [];
    const bundle = backend.client.at("caBundle").knownText();
    if (!bundle) return notInjected(backend, holder);
    const [all, now] = [validities(bundle), live?.now ?? Date.now()];
    const fault = whyUnusable(all, now);
    if (!fault) return nearExpiry(all, now, backend);
    const message =
      `Its caBundle ${fault}, so no new connection to its backend is trusted, and ${backend.harm}. ` +
      "To fix it, give the backend a valid certificate, and put its authority into caBundle.";
    return [{ severity: backend.required ? "block" : "warn", message }];
  },
);
