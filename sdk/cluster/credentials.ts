import { MINUTE } from "../model/duration.ts";
import { InputError } from "../model/errors.ts";
import { runExecPlugin } from "./exec-plugin.ts";
import { type Host, readText } from "./host.ts";
import type { UserEntry } from "./kubeconfig-file.ts";
import type { Target } from "./kubeconfig.ts";
import { readPem } from "./pem.ts";

/** Tokens in files are rotated, so kubectl reads them again after this long, and so does this client. */
const FILE_LIFETIME = MINUTE;

export interface Credential {
  /** The Authorization header. */
  authorization?: string;
  cert?: string;
  key?: string;
  expiresAt: number;
}

/** The user's current credential. However many requests find it expired or refused, it is renewed once. */
export class Credentials {
  readonly #target: Target;
  readonly #host: Host;
  readonly #signal: AbortSignal;
  #cached: Credential | undefined;
  #loading: Promise<Credential> | undefined;

  constructor(target: Target, host: Host, signal: AbortSignal) {
    this.#target = target;
    this.#host = host;
    this.#signal = signal;
  }

  /** Whether loading the credential again may give a different one. */
  get renewable(): boolean {
    const { exec, tokenFile, "client-certificate": certificateFile } = this.#target.user;
    return Boolean(exec ?? tokenFile ?? certificateFile);
  }

  async current(): Promise<Credential> {
    if (this.#cached && this.#host.clock.now() < this.#cached.expiresAt) return this.#cached;
    this.#loading ??= this.#load()
      .then((credential) => (this.#cached = credential))
      .finally(() => (this.#loading = undefined));
    return this.#loading;
  }

  refused(credential: Credential): void {
    if (this.#cached === credential) this.#cached = undefined;
  }

  async #load(): Promise<Credential> {
    const { server, cluster, user } = this.#target;
    // As with kubectl, no credential is sent over plain HTTP, and one in the kubeconfig outranks a plugin.
    if (server.protocol !== "https:") return { expiresAt: Infinity };
    const written = {
      authorization: authorizationOf(user),
      cert: readPem(user, "client-certificate"),
      key: readPem(user, "client-key"),
    };
    if (written.cert && !written.key) {
      throw new InputError("The kubeconfig's user has a client certificate but no key. Add client-key-data.");
    }
    if (written.authorization || written.cert || !user.exec) {
      return { ...written, expiresAt: this.#host.clock.now() + FILE_LIFETIME };
    }
    const status = await runExecPlugin(user.exec, cluster, this.#host, this.#signal);
    return {
      authorization: status.token ? bearer(status.token) : undefined,
      cert: status.clientCertificateData || undefined,
      key: status.clientKeyData || undefined,
      expiresAt: Date.parse(status.expirationTimestamp ?? "") || Infinity,
    };
  }
}

function authorizationOf(user: UserEntry): string | undefined {
  const token = tokenFromFile(user) ?? user.token ?? providerToken(user);
  if (token !== undefined) return bearer(token);
  return user.username && `Basic ${Buffer.from(`${user.username}:${user.password ?? ""}`).toString("base64")}`;
}

function tokenFromFile({ tokenFile, token }: UserEntry): string | undefined {
  try {
    return tokenFile && readText(tokenFile, "the kubeconfig's tokenFile");
  } catch (error) {
    if (token) return undefined;
    throw error;
  }
}

/** An OIDC token is used as it stands. Renewing it would spend the refresh token that kubectl has saved. */
function providerToken({ "auth-provider": provider }: UserEntry): string | undefined {
  const token = provider?.config?.["id-token"];
  if (!provider || (provider.name === "oidc" && token)) return token;
  throw new InputError(
    `The kubeconfig's auth-provider "${provider.name}" gives no token. Use an exec plugin, such as kubelogin.`,
  );
}

function bearer(token: string): string {
  if (/^[ -~]+$/.test(token.trim())) return `Bearer ${token.trim()}`;
  throw new InputError("The token of the kubeconfig's user is empty, or is not one line of ASCII. Replace it.");
}

/** Pairs of name and value, since a header's name may repeat. */
export function impersonationHeaders(user: UserEntry): [string, string][] {
  const headers = [
    ["impersonate-user", user.as],
    ["impersonate-uid", user["as-uid"]],
    ...(user["as-groups"] ?? []).map((group) => ["impersonate-group", group]),
    ...Object.entries(user["as-user-extra"] ?? {}).flatMap(([key, values]) =>
      values.map((value) => [`impersonate-extra-${encodeURIComponent(key)}`, value]),
    ),
  ];
  // Headers are written byte for byte, and the server reads them as UTF-8.
  return headers.flatMap(([name = "", value]) => (value ? [[name, Buffer.from(value).toString("latin1")]] : []));
}
