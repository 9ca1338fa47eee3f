import type { IncomingMessage, ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";

/**
 * Changes `object` in place; the difference becomes the patch. Throwing refuses the request, and a promise that never
 * settles hangs it. `request` is the AdmissionRequest.
 */
export type Mutate = (object: any, request: any) => unknown;

export const admissionHandler = (mutate: Mutate) => async (incoming: IncomingMessage, outgoing: ServerResponse) => {
  const review: any = await json(incoming).catch(() => undefined);
  if (!review?.request) return void outgoing.writeHead(400).end();
  const response = { uid: review.request.uid, ...(await decide(mutate, review.request)) };
  outgoing.setHeader("content-type", "application/json");
  outgoing.end(JSON.stringify({ apiVersion: review.apiVersion, kind: review.kind, response }));
};

async function decide(mutate: Mutate, request: any) {
  const before = request.object ?? request.oldObject;
  const after = structuredClone(before);
  try {
    await mutate(after, request);
  } catch (error) {
    return { allowed: false, status: { code: 500, message: (error as Error).message } };
  }
  const patch = Object.keys(after)
    .filter((key) => !isDeepStrictEqual(before[key], after[key]))
    .map((key) => ({ op: "add", path: `/${key}`, value: after[key] }));
  if (patch.length === 0) return { allowed: true };
  return { allowed: true, patchType: "JSONPatch", patch: Buffer.from(JSON.stringify(patch)).toString("base64") };
}
