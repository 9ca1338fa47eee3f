const isMap = (value: unknown) => typeof value === "object" && value !== null && !Array.isArray(value);

/** RFC 7386. What the patch does not reach is shared with `target`. */
export function mergePatch(target: any, patch: any): any {
  if (!isMap(patch)) return patch;
  const merged = isMap(target) ? { ...target } : {};
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete merged[key];
    else if (value !== undefined) merged[key] = mergePatch(merged[key], value);
  }
  return merged;
}

/** All that the product applies: its annotation and match condition on a webhook. What it leaves out is removed. */
function applyToWebhooks(configuration: any, { metadata, webhooks = [] }: any) {
  const conditionsOf = (name: string) => webhooks.find((webhook) => webhook.name === name)?.matchConditions;
  return {
    ...configuration,
    metadata: { ...configuration.metadata, annotations: undefined, ...metadata },
    webhooks: configuration.webhooks.map((webhook) => ({ ...webhook, matchConditions: conditionsOf(webhook.name) })),
  };
}

export const PATCHES = { merge: mergePatch, apply: applyToWebhooks };
