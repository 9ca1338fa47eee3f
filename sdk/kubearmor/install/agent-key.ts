/** The agent reads its CA's key only as RSA in PKCS#1, and exits on any other. */
import { createPrivateKey, X509Certificate } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { HOUR, SECOND } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import type { KubeObject } from "../../model/kubernetes.ts";

export interface KeyFinding {
  /** The key was seen, and the agent could not read it. Otherwise there is only cause for a warning. */
  unreadable: boolean;
  message: string;
}

/** What is wrong with a PEM key, and the way out. It never quotes the key. */
export function keyProblem(pem: string): string | undefined {
  let type;
  try {
    type = createPrivateKey(pem).asymmetricKeyType;
  } catch {
    return "is missing, encrypted or not a PEM private key. Give it the CA's unencrypted RSA key";
  }
  if (type !== "rsa") return `is of type ${type}, and the agent reads only RSA. Make the CA again, with an RSA key`;
  // The agent takes the first block.
  if (/-----BEGIN (.*?)-----/.exec(pem)?.[1] === "RSA PRIVATE KEY") return undefined;
  return "does not begin with a PKCS#1 key, the only form that the agent reads. Convert it with `openssl rsa -traditional`";
}

const YEAR = 365 * 24 * HOUR;

/** An agent reads its CA once, and refuses every client from the day that expires. */
function expiryProblem(pem: string): string | undefined {
  let end;
  try {
    end = new X509Certificate(pem).validToDate;
  } catch {
    return "is not a PEM certificate. Give it the CA's";
  }
  if (end.getTime() - Date.now() > YEAR) return undefined;
  return (
    `is valid only until ${end.toISOString().slice(0, 10)}. From then on an agent that started with it refuses ` +
    "every client, even if the Secret is renewed. Give the CA a life of many years, or remove tlsSecret"
  );
}

/** Resolves as soon as the Secret holds a good key, or else with what was last found. */
export async function awaitAgentKey(
  cluster: Cluster,
  ref: { namespace: string; name: string },
  timeout: number,
): Promise<KeyFinding | undefined> {
  const subject = `tlsSecret: the Secret ${ref.namespace}/${ref.name}`;
  const deadline = Date.now() + timeout;
  try {
    for (; ; await sleep(SECOND)) {
      const secret = await cluster.get<KubeObject & { data?: Record<string, string> }>(RESOURCES.Secret, ref);
      const pemOf = (key: string): string => Buffer.from(secret?.data?.[key] ?? "", "base64").toString();
      const problem = secret && keyProblem(pemOf("tls.key"));
      if (secret && !problem) {
        const expiry = expiryProblem(pemOf("tls.crt"));
        return expiry ? { unreadable: false, message: `${subject} has a tls.crt that ${expiry}.` } : undefined;
      }
      if (Date.now() < deadline) continue;
      return problem
        ? { unreadable: true, message: `${subject} has a tls.key that ${problem}.` }
        : { unreadable: false, message: `${subject} does not exist yet, so its key was not checked.` };
    }
  } catch (error) {
    if (!isApiError(error, 403)) throw error;
    return { unreadable: false, message: `${subject} may not be read, so its key was not checked.` };
  }
}
