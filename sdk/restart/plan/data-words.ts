/** What names, paths and images say about the files in a volume. */
import type { Container } from "../../model/kubernetes.ts";

const anyOf = (...lists: string[]): RegExp => new RegExp(`^(?:${lists.join(" ").replaceAll(" ", "|")})$`);

/** Programs that nobody runs without meaning to keep what they write. */
const DATABASES =
  "postgres postgresql timescaledb mysql mariadb mongo mongodb couchdb cassandra neo4j influxdb rabbitmq";
const STORES = [
  DATABASES,
  "pgsql percona mssql cockroach clickhouse scylla redis valkey etcd consul vault zookeeper kafka redpanda nats",
  "elasticsearch opensearch solr minio registry prometheus loki grafana jenkins gitea wordpress nextcloud",
];

const DATABASE = anyOf(DATABASES);
const STORE = anyOf(...STORES);
const DATA = anyOf(
  "(?!meta).*data(?:dir|log|base|store)?s? .*db sqlite3? storage store persist.* state",
  "queues? spool wal journal uploads? backups? notebooks? jovyan",
);
const TEMPORARY = anyOf("te?mp(?:dir|fs)?");
const SCRATCH = anyOf(
  "te?mp(?:dir|fs)? .*caches? scratch logs? run pids? locks? sock(?:et)?s? d?shm",
  "etc conf(?:ig)?s? certs? tls ssl secrets? tokens? credentials istio linkerd",
);
/** Words that mean scratch space only if no other word of the name or path means data. */
const LIKELY_SCRATCH = anyOf(
  "work(?:dir|ing)? build bin plugins? extensions? shared static assets html nginx haproxy envoy",
);
const BESIDE_DATABASE = anyOf("initdb backups? dumps?");
/** Kafka calls its messages logs. */
const MESSAGE_LOGS = /(?:kafka|kraft)[\w-]*-logs|^\/var\/lib\/kafka/;

function wordsOf(text: string): string[] {
  return text.toLowerCase().match(/[a-z0-9]+/g) ?? [];
}

const meansData = (word: string): boolean => DATA.test(word) || STORE.test(word);

export function meaningOfName(name: string): "data" | "scratch" | undefined {
  const words = wordsOf(name);
  if (words.some((word) => SCRATCH.test(word))) return "scratch";
  return words.some(meansData) ? "data" : undefined;
}

/** "store" is a program's own folder, such as /var/lib/mysql, which holds data whatever its volume is called. */
export function meaningOfPath(path: string): "store" | "data" | "scratch" | undefined {
  if (MESSAGE_LOGS.test(path)) return "store";
  const words = wordsOf(path);
  const last = words.findLast((word) => SCRATCH.test(word) || meansData(word));
  if (last === undefined) return path.startsWith("/var/lib/") && !suggestsScratch(path) ? "data" : undefined;
  if (SCRATCH.test(last)) return "scratch";
  const above = words.filter((word) => SCRATCH.test(word));
  if (above.length === 0) return words.some((word) => STORE.test(word)) ? "store" : "data";
  // /var/run/postgresql has a socket, but /tmp/zookeeper and /run/data may have anything.
  return DATA.test(last) || above.every((word) => TEMPORARY.test(word)) ? "data" : "scratch";
}

export function suggestsScratch(text: string): boolean {
  return wordsOf(text).some((word) => LIKELY_SCRATCH.test(word));
}

/** Many images keep all their state in /config or in a home folder, and others only settings or dot files. */
export function mayBeStateFolder(path: string): boolean {
  return /^\/(?:config|root|home(?:\/[^/]+)?)\/?$/.test(path);
}

/** A database's container may mount a folder for scripts or backups, and still keep its data in no volume. */
export function isBesideDatabase(path: string): boolean {
  return wordsOf(path).some((word) => BESIDE_DATABASE.test(word));
}

/** "mysql" for "docker.io/mysql/mysql-server:8". */
function programOf({ image = "" }: Container): string {
  return image.slice(image.lastIndexOf("/") + 1).replace(/^cp-|(?:-server)?(?:[:@].*)?$/g, "");
}

export function isStore(container: Container): boolean {
  return STORE.test(programOf(container));
}

/** A database's image that is given another command is likely used for its client, and keeps no data. */
export function isDatabase(container: Container): boolean {
  const [first = "-"] = [...(container.command ?? []), ...(container.args ?? [])];
  return DATABASE.test(programOf(container)) && /^-|(?:^|\/)(?:postgres|mysqld|mariadbd|mongod)$/.test(first);
}
