import { BlockList, isIP } from "node:net";
import { InputError } from "../model/errors.ts";
import type { Target } from "./kubeconfig.ts";

const NEVER_PROXIED = ["127.0.0.0/8", "::1"];

/** The proxy that kubectl would use. */
export function proxyFor({ server, cluster }: Target, env: NodeJS.ProcessEnv): URL | undefined {
  if (cluster["proxy-url"]) return parseProxy(cluster["proxy-url"], "The kubeconfig's proxy-url");
  return proxyFromEnvironment(server, env);
}

/** By Go's rules, which unlike undici's spare loopback and take CIDR ranges in NO_PROXY. */
export function proxyFromEnvironment(server: URL, env: NodeJS.ProcessEnv): URL | undefined {
  const variable = (name: string): string => env[name] || env[name.toLowerCase()] || "";
  const name = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const exceptions = [...NEVER_PROXIED, ...variable("NO_PROXY").toLowerCase().split(",")];
  const direct = server.hostname === "localhost" || exceptions.some((entry) => covers(entry.trim(), server));
  return variable(name) && !direct ? parseProxy(variable(name), name) : undefined;
}

function parseProxy(address: string, subject: string): URL {
  const proxy = URL.parse(address.includes("://") ? address : `http://${address}`);
  if (proxy && ["http:", "https:", "socks5:"].includes(proxy.protocol)) return proxy;
  throw new InputError(`${subject} is not an http, https or socks5 URL. Correct it, or remove it.`);
}

function covers(entry: string, server: URL): boolean {
  if (entry === "*") return true;
  const [, pattern = entry, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (port && port !== (server.port || (server.protocol === "https:" ? "443" : "80"))) return false;

  const host = withoutBrackets(server.hostname);
  if (isIP(host)) return inRange(host, withoutBrackets(pattern));
  const domain = pattern.replace(/^\*\./, ".");
  return domain !== "" && (host === domain || host.endsWith(domain.startsWith(".") ? domain : `.${domain}`));
}

function inRange(address: string, range: string): boolean {
  const [network = "", prefix] = range.split("/");
  if (isIP(network) !== isIP(address)) return false;
  const [family, width] = isIP(address) === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  if (prefix !== undefined && !(/^\d+$/.test(prefix) && Number(prefix) <= width)) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(prefix ?? width), family);
  return list.check(address, family);
}

export function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}
