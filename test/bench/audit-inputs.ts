/** Clusters that grow in webhooks and in workloads at once. */
import { deployment } from "../support/workloads.ts";
import { conditions, except, mutating, namespace, on, service, term, validating } from "../unit/rules/objects.ts";

export interface Growing {
  /** The rule that must give findings. */
  rule: string;
  /** The nth webhook. All are behind the Service `hooks/backend`, unless they say otherwise. */
  webhook(index: number): object;
}

const rules = [on("CREATE UPDATE", "pods pods/status")];

export const GROWING: Record<string, Growing> = {
  "that fail closed on every pod": {
    rule: "self-lockout",
    webhook: (index) => validating(`w${index}`, { rules }),
  },
  "that each spare one workload by its label": {
    rule: "timeout-sum",
    webhook: (index) =>
      mutating(`w${index}`, {
        rules,
        failurePolicy: index % 2 ? "Fail" : "Ignore",
        objectSelector: term("app", "NotIn", `app-${index}-0`),
      }),
  },
  "that each pick one workload by a match condition": {
    rule: "system-lockout",
    webhook: (index) =>
      validating(`w${index}`, {
        rules,
        matchConditions: conditions(`object.metadata.?annotations.owner.orValue('') == 'app-${index}-0'`),
      }),
  },
  "with a Service each, all selecting the same pods": {
    rule: "mutual-lockout",
    webhook: (index) => [
      service(`s${index}`, { selector: { tier: "hooks" } }),
      validating(`w${index}`, {
        rules,
        clientConfig: { service: { namespace: "hooks", name: `s${index}` } },
        namespaceSelector: except("kube-system"),
      }),
    ],
  },
};

/** For each webhook, two workloads behind the Service and two in kube-system. No two of one namespace are alike. */
export function growingCluster({ webhook }: Growing, webhooks: number): object[] {
  const workloads = (name: string) =>
    Object.entries({ hooks: "hooks", "kube-system": "system" }).map(([namespace, tier]) =>
      deployment(name, { metadata: { namespace }, labels: { tier }, annotations: { owner: name } }),
    );
  return [
    namespace("hooks"),
    service("backend", { selector: { tier: "hooks" } }),
    ...Array.from({ length: webhooks }, (_, index) => [
      webhook(index),
      workloads(`app-${index}-0`),
      workloads(`app-${index}-1`),
    ]).flat(3),
  ];
}
