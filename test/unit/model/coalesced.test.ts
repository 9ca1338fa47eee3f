import { expect, test } from "vitest";
import { coalesced } from "../../../sdk/model/coalesced.ts";

test("callers share a read, but never one that began before they asked, nor its failure", async () => {
  const reads: PromiseWithResolvers<string>[] = [];
  const read = coalesced(() => reads[reads.push(Promise.withResolvers()) - 1]!.promise);
  const early = Promise.allSettled([read(), read()]);
  await expect.poll(() => reads).toHaveLength(1);
  const late = Promise.all([read(), read()]);
  reads[0]!.reject(new Error("lost"));
  await expect.poll(() => reads).toHaveLength(2);
  reads[1]!.resolve("fresh");
  expect((await early).map(({ status }) => status)).toEqual(["rejected", "rejected"]);
  expect([await late, reads.length]).toEqual([["fresh", "fresh"], 2]);
});
