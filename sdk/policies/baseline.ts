/** Things that an intruder does in a container, and that few applications do once they run. */
import { z } from "zod";
import { SYSTEM_NAMESPACES } from "../model/names.ts";
import type { PolicyObject } from "../model/security-policy/flatten.ts";
import { rolloutArgument } from "../model/security-policy/rollout.ts";
import { namespaceName } from "../model/selection-schemas.ts";

const words = (list: string): string[] => list.split(" ");
const programs = (names: string): object => ({
  process: { matchPaths: words(names).map((execname) => ({ execname })) },
});
/**
 * A rule on running a program misses a copy of it and `ld.so PROGRAM`, which must read its file. A rule on a file takes no
 * bare name, so these are the places where distributions put the programs.
 */
const unreadable = (paths: string[]): object => ({ file: { matchPaths: paths.map((path) => ({ path })) } });
const inUsrBin = (names: string): string[] => words(names).map((name) => `/usr/bin/${name}`);
const trees = (dirs: string, more?: object): object[] => words(dirs).map((dir) => ({ dir, recursive: true, ...more }));

function readOnly(dirs: string, paths?: string): object {
  const matchPaths = paths && words(paths).map((path) => ({ path, readOnly: true }));
  return { file: { matchDirectories: trees(dirs, { readOnly: true }), ...(matchPaths && { matchPaths }) } };
}

const PACKAGE_MANAGERS = "apt apt-get dpkg apk rpm yum dnf dnf-3 dnf5 microdnf tdnf zypper pacman";

/** The kernel knows a file by its real path, so each place that is a link in some images is named both ways. */
const BASELINE = {
  "package-managers": {
    message: "A package manager was run or read",
    ...programs(PACKAGE_MANAGERS),
    ...unreadable([...inUsrBin(PACKAGE_MANAGERS), "/sbin/apk", "/usr/sbin/apk"]),
  },
  // The whole folder: the token's real path has a date in it, and BPF-LSM takes no pattern.
  "service-account-token": {
    message: "The service account's token was opened",
    file: {
      matchDirectories: trees(
        "/run/secrets/kubernetes.io/serviceaccount/ /var/run/secrets/kubernetes.io/serviceaccount/",
      ),
    },
  },
  "system-binaries": {
    message: "A system binary was written to",
    ...readOnly("/bin/ /sbin/ /usr/bin/ /usr/sbin/ /usr/local/bin/ /usr/local/sbin/"),
  },
  "trusted-certificates": {
    message: "The trusted certificates were written to",
    ...readOnly("/etc/ssl/ /etc/pki/ /usr/share/ca-certificates/ /usr/local/share/ca-certificates/"),
  },
  accounts: {
    message: "The user accounts were written to",
    ...readOnly("/etc/sudoers.d/", "/etc/passwd /etc/shadow /etc/group /etc/sudoers"),
  },
  "network-scanners": {
    message: "A network scanner was run or read",
    ...programs("nmap nping masscan zmap zgrab2 rustscan naabu"),
    ...unreadable([...inUsrBin("nmap nping masscan"), "/usr/sbin/zmap"]),
  },
  "crypto-miners": {
    message: "A cryptocurrency miner was run",
    ...programs("xmrig xmr-stak minerd cpuminer cgminer bfgminer ethminer nbminer"),
  },
  // No rule on the files: applications keep data there, and unpack libraries there to load them.
  "temporary-programs": {
    message: "A program was run from a temporary directory",
    process: { matchDirectories: trees("/tmp/ /var/tmp/ /dev/shm/") },
  },
};

export type BaselineName = keyof typeof BASELINE;
export const BASELINE_NAMES = Object.keys(BASELINE) as BaselineName[];

const baselineName = z.enum(BASELINE_NAMES);
const action = z.enum(["Audit", "Block"]);
const exclusions = {
  excludeNamespaces: z.array(namespaceName).default([]).describe("Never these namespaces."),
  excludePods: z
    .array(z.string().regex(/^[^=\s]+=[^=\s]*$/, 'expected a label as "key=value"'))
    .default([])
    .describe('Never pods with any of these labels, each as "key=value".'),
};

const override = z.strictObject({
  policy: baselineName.describe("Which policy."),
  action: action.optional().describe("In place of the baseline's."),
  ...exclusions,
});

export const baselineArgs = z
  .strictObject({
    policies: z
      .array(baselineName)
      .min(1)
      .refine((names) => new Set(names).size === names.length, "names a policy twice")
      .default(BASELINE_NAMES)
      .describe("Which of them to apply. It must be a plain value."),
    action: action.default("Audit").describe("Whether they block, or only raise alerts."),
    namespaces: z.array(namespaceName).min(1).optional().describe("Only these; without it, all but the system's."),
    ...exclusions,
    overrides: z.array(override).default([]).describe("For single policies. Their exclusions add to the baseline's."),
    prefix: namespaceName.default("baseline").describe("What stands before each policy's name in the cluster."),
    rollout: rolloutArgument,
  })
  .superRefine(({ policies, overrides }, context) =>
    overrides.forEach(({ policy }, index) => {
      const refuse = (message: string): void =>
        context.addIssue({ code: "custom", path: ["overrides", index, "policy"], message });
      if (!policies.includes(policy)) refuse("is not among policies; add it there, or remove this override");
      if (overrides.findIndex((other) => other.policy === policy) < index)
        refuse("has an earlier override; join the two");
    }),
  );

export type Baseline = z.output<typeof baselineArgs>;

export function baselinePolicy(baseline: Baseline, name: BaselineName): PolicyObject {
  const own = baseline.overrides.find(({ policy }) => policy === name);
  const excluded = [...new Set([...baseline.excludeNamespaces, ...(own?.excludeNamespaces ?? [])])];
  const labels = [...baseline.excludePods, ...(own?.excludePods ?? [])];
  // The agent ignores a NotIn beside an In.
  const namespaces = baseline.namespaces
    ? { operator: "In", values: baseline.namespaces.filter((namespace) => !excluded.includes(namespace)) }
    : { operator: "NotIn", values: [...new Set([...SYSTEM_NAMESPACES, ...excluded])] };
  const matchExpressions = [
    { key: "namespace", ...namespaces },
    ...(labels.length > 0 ? [{ key: "label", operator: "NotIn", values: labels }] : []),
  ];
  return {
    kind: "KubeArmorClusterPolicy",
    metadata: { name: `${baseline.prefix}-${name}` },
    spec: { selector: { matchExpressions }, ...BASELINE[name], action: own?.action ?? baseline.action },
  };
}
