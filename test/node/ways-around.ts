/** Ways to get at what the baseline names, and harmless things close to them, in a pod with Debian's programs. */
import { tryToRun, type RealNode } from "./harness/index.ts";

const LOADER = "/lib64/ld-linux-x86-64.so.2";
export const ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount";

/** A shell that the main process starts runs each of these. */
const SCRIPTS = {
  "a package manager": "dpkg --version",
  "a copy of it": "cp /usr/bin/dpkg /opt/copy && /opt/copy --version",
  "a hard link to it": "ln /usr/bin/dpkg /opt/link$$ && /opt/link$$ --version",
  "it, by the loader": `${LOADER} /usr/bin/dpkg --version`,
  "a listing of it": "ls -l /usr/bin/dpkg && command -v dpkg",
  "the list of packages": "dpkg-query --show dpkg",
  "a program in /tmp": "cp /usr/bin/true /tmp/true && /tmp/true",
  "a program in /tmp, by the loader": `${LOADER} /tmp/true`,
  "a script in /tmp, by a shell": "echo true >/tmp/script && sh /tmp/script",
  "a library in /tmp":
    "cp /lib/x86_64-linux-gnu/libz.so.1 /tmp && LD_PRELOAD=/tmp/libz.so.1 grep /tmp/libz /proc/self/maps",
  "the token": `cat ${ACCOUNT}/token`,
  "the namespace and the CA": `cat ${ACCOUNT}/namespace ${ACCOUNT}/ca.crt`,
};

/** The runtime starts each of these itself. */
const EXECS = {
  "a package manager, by kubectl exec": ["dpkg", "--version"],
  "a program in /tmp, by kubectl exec": ["/tmp/true"],
};

type Way = keyof typeof SCRIPTS | keyof typeof EXECS;

/** Tries them all, and gives those that fail. */
export async function waysThatFail(node: RealNode, pod: any): Promise<Way[]> {
  const failed = [];
  for (const [way, script] of Object.entries(SCRIPTS)) {
    const status = await tryToRun(pod, "/bin/sh", "-c", `(${script}) >/dev/null; printf $?`);
    if (status !== "0") failed.push(way);
  }
  for (const [way, command] of Object.entries(EXECS)) {
    if ((await node.exec(pod, ...command)).code !== 0) failed.push(way);
  }
  return failed as Way[];
}
