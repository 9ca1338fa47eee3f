import { excerpt } from "../../model/wording.ts";
import type { Field } from "../field.ts";
import { ENDPOINT_SLICE, type Inventory, SERVICE_NAME_LABEL, type ServiceRef } from "../inventory.ts";
import type { Context } from "../rule.ts";
import type { Subject } from "../subject.ts";
import { API_SERVICE, type Backend, backendRule } from "./backend.ts";

function hasReadyEndpoint({ namespace, name }: ServiceRef, inventory: Inventory): boolean {
  const slices = inventory.once(["slices"], () =>
    Map.groupBy(
      inventory.of(ENDPOINT_SLICE),
      (slice) => `${slice.namespace}/${slice.body.at("metadata", "labels", SERVICE_NAME_LABEL).knownText()}`,
    ),
  );
  return (slices.get(`${namespace}/${name}`) ?? [])
    .flatMap(({ body }) => body.at("endpoints").items())
    .some((endpoint) => endpoint.at("conditions", "ready").raw !== false);
}

/** Nothing is said of a kind that could not be read: the audit reports that as unchecked. */
function serviceFault({ service }: Backend, { inventory, live }: Context): string | undefined {
  if (!service || live?.unread.has("Service") || inventory.isExternal(service)) return undefined;
  const its = `Its Service ${service.namespace}/${service.name}`;
  const ports = inventory.find("Service", service)?.body.at("spec", "ports").items();
  if (!ports) return `${its} does not exist`;
  if (!ports.some((port) => port.at("port").raw === service.port)) return `${its} has no port ${service.port}`;
  if (live?.unread.has("EndpointSlice") || hasReadyEndpoint(service, inventory)) return undefined;
  return `${its} has no ready endpoint`;
}

/** The API server's own verdict on an aggregated API, which it probes. */
function availability({ type, body }: Subject): Field | undefined {
  const conditions = type === API_SERVICE ? body.at("status", "conditions").items() : [];
  return conditions.find((condition) => condition.at("type").raw === "Available");
}

export function isProbed(holder: Subject): boolean {
  return ["True", "False"].some((status) => availability(holder)?.at("status").raw === status);
}

function failedProbe(holder: Subject): string | undefined {
  const condition = availability(holder);
  if (condition?.at("status").raw !== "False") return undefined;
  const said = ["reason", "message"].flatMap((key) => condition.at(key).knownText() ?? []).join(": ");
  return `The API server finds it unavailable (${excerpt(said)})`;
}

export const backendDown = backendRule(
  {
    id: "backend-down",
    severity: "block",
    summary: "The Service of a webhook or of an aggregated API must exist and have a ready endpoint.",
    help: "The requests that need it are failing now. Restore the backend, or delete what names it.",
  },
  (backend, context, holder) => {
    const fault = serviceFault(backend, context) ?? failedProbe(holder);
    if (!fault) return [];
    const message = `${fault}, so ${backend.harm}. To fix it, restore the backend, or ${backend.removal}.`;
    return [{ severity: backend.required ? "block" : "warn", message }];
  },
);
