/** What the API server and etcd refuse to store. test/e2e/exemptions holds the largest exemption to the real ones. */
import { ApiError } from "../../sdk/model/errors.ts";

const KIB = 1024;

const bytesOf = (texts: string[], encoding?: BufferEncoding) =>
  texts.reduce((sum, text) => sum + Buffer.byteLength(text, encoding), 0);

function atMost(limit: number, size: number, field: string) {
  if (size > limit) throw new ApiError(422, `${field}: Too long: may not be more than ${limit}, and is ${size}`);
}

/** Only these two kinds grow with the fleet. */
export function checkLimits(object: any) {
  const { kind, metadata, data = {}, binaryData = {}, webhooks = [] } = object;
  if (kind !== "ConfigMap" && kind !== "MutatingWebhookConfiguration") return;
  atMost(256 * KIB, bytesOf(Object.entries<string>(metadata.annotations ?? {}).flat()), "metadata.annotations");
  atMost(1024 * KIB, bytesOf(Object.values(data)) + bytesOf(Object.values(binaryData), "base64"), "data");
  for (const { matchConditions = [] } of webhooks) {
    atMost(64, matchConditions.length, "matchConditions");
    for (const { expression } of matchConditions) atMost(100_000, expression.length, "expression");
  }
  if (webhooks.length > 0) atMost(1536 * KIB, JSON.stringify(object).length, "the request to etcd");
}
