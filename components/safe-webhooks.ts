import * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { parseInput } from "../sdk/model/errors.ts";
import { printable } from "../sdk/model/wording.ts";
import { SETTINGS } from "../sdk/rules/configuration.ts";
import { isRecord, MalformedError } from "../sdk/rules/field.ts";
import { subjectTypeOf } from "../sdk/rules/resource.ts";
import { MUTATING, VALIDATING } from "../sdk/rules/subject.ts";
import { checkWebhooks, repairWebhooks, type RepairWebhooksOptions } from "../sdk/rules/webhooks/index.ts";
import { isPending } from "./support/pending.ts";

type Entry = Record<string, unknown>;
type Repair = (webhooks: unknown) => Entry[] | undefined;

const optionsSchema = z
  .strictObject(SETTINGS)
  .pick({ criticalNamespaces: true, allowFailOpen: true, allowWeakening: true })
  .partial();

/** The fields of a webhook that a fix may change. */
const EDITED = ["failurePolicy", "matchConditions", "namespaceSelector", "rules", "timeoutSeconds"];

function holdsPending(value: unknown): boolean {
  return isPending(value) || (typeof value === "object" && value !== null && Object.values(value).some(holdsPending));
}

/** No fix rests on the CA bundle, which is the field most often secret or unknown. */
function deciding(webhook: Entry): Entry {
  const { clientConfig } = webhook;
  return isRecord(clientConfig) && !isPending(clientConfig)
    ? { ...webhook, clientConfig: { service: clientConfig.service } }
    : webhook;
}

/** An unknown or secret input spreads only to the fields that a fix may change, and only if a fix could rest on it. */
function repaired(webhooks: unknown, repair: Repair): unknown {
  if (!Array.isArray(webhooks) || !webhooks.every((webhook) => isRecord(webhook) && !isPending(webhook))) {
    return holdsPending(webhooks) ? pulumi.output(webhooks as Entry[]).apply(repair) : webhooks;
  }
  const entries = webhooks as Entry[];
  const inputs = entries.map(deciding);
  if (!holdsPending(inputs)) return repair(entries);
  const resolved = pulumi.output(inputs).apply(repair);
  return entries.map((webhook, index) => ({
    ...webhook,
    ...Object.fromEntries(EDITED.map((key) => [key, resolved.apply((all) => all?.[index]?.[key])])),
  }));
}

/** A transform cannot block, but what it leaves must not pass for repaired. */
function warnOfBlocks(configuration: unknown, settings: RepairWebhooksOptions): void {
  for (const { severity, rule, object } of checkWebhooks([configuration], settings)) {
    if (severity !== "block") continue;
    // Not the finding's message, which may repeat a secret input.
    const left = `safeWebhooks left ${rule} in ${object}, as no repair of it is safe without consent.`;
    void pulumi.log.warn(
      printable(`${left} \`pulumi-kubearmor audit\` shows the edit, and allowWeakening can make it.`),
    );
  }
}

/**
 * A resource transform that makes the fixes of the `remediate` pack in webhook configurations, for teams without a
 * pack. It sees one resource at a time and blocks nothing, but warns of each block that it leaves. Pass it in
 * `transforms`, or to `pulumi.runtime.registerResourceTransform`.
 */
export function safeWebhooks(options: RepairWebhooksOptions = {}): pulumi.ResourceTransform {
  const settings = parseInput(optionsSchema, options, "The argument of safeWebhooks");
  return ({ type, name, props, opts }) => {
    const subjectType = subjectTypeOf(type);
    if ((subjectType !== MUTATING && subjectType !== VALIDATING) || !type.endsWith("Configuration")) return undefined;
    const [, apiVersion, kind] = type.split(":");
    const repair: Repair = (webhooks) => {
      try {
        const [configuration] = repairWebhooks([{ apiVersion, kind, metadata: { name }, webhooks }], settings);
        warnOfBlocks(configuration, settings);
        return configuration?.webhooks as Entry[] | undefined;
      } catch (error) {
        // The API server will refuse it, in its own words.
        if (error instanceof MalformedError) return webhooks as Entry[];
        throw error;
      }
    };
    return { props: { ...props, webhooks: repaired(props.webhooks, repair) }, opts };
  };
}
