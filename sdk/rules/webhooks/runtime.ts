import { ENDPOINT_SLICE, type Inventory, type ServiceRef } from "../inventory.ts";
import { isKnown } from "../truth.ts";
import { webhookRule } from "./caught.ts";
import { knownService } from "./lockout.ts";

export const SERVICE_NAME_LABEL = "kubernetes.io/service-name";

export const runtimeRules = webhookRule(
  {
    id: "runtime-rules",
    severity: "note",
    needs: "object",
    summary: "A webhook without rules can be judged only once its controller has filled them in.",
    help: "Its controller may add any rules later. Audit the live cluster.",
  },
  ({ rules }, _, { partial }) => {
    if (rules.length > 0 || partial) return [];
    const message =
      "It has no rules, so it is never called as it stands. If its controller adds them at run time, run " +
      "`pulumi-kubearmor audit` against the cluster to judge those.";
    return [{ severity: "note", message }];
  },
);

function outage(service: ServiceRef, inventory: Inventory): string | undefined {
  if (!inventory.find("Service", service)) return "does not exist";
  const slices = inventory.once(["slices"], () =>
    Map.groupBy(
      inventory.of(ENDPOINT_SLICE),
      ({ namespace, body }) => `${namespace}/${body.at("metadata", "labels", SERVICE_NAME_LABEL).knownText()}`,
    ),
  );
  const ready = (slices.get(`${service.namespace}/${service.name}`) ?? [])
    .flatMap(({ body }) => body.at("endpoints").items())
    .some((endpoint) => endpoint.at("conditions", "ready").raw !== false);
  return ready || inventory.isExternal(service) ? undefined : "has no ready endpoint";
}

export const backendDown = webhookRule(
  {
    id: "backend-down",
    severity: "block",
    needs: "cluster",
    summary: "A webhook's Service must exist and have a ready endpoint.",
    help: "Matching writes are being refused now. Restore the backend, or delete the configuration.",
  },
  (webhook, { inventory }) => {
    const service = knownService(webhook);
    const [rule] = webhook.rules;
    const problem = service && outage(service, inventory);
    if (!rule || !problem) return [];
    const example = [rule.operations[0], rule.resources[0]].filter(isKnown).join(" ");
    const refused = webhook.failsClosed === true;
    const message =
      `Its Service ${service.namespace}/${service.name} ${problem}, so the requests that it catches, such as ` +
      `${example}, ${refused ? "are being refused" : "pass unchecked"} now. To fix it, restore the backend, or delete ` +
      "this configuration if it is left from an earlier install.";
    return [{ severity: refused ? "block" : "warn", message }];
  },
);
