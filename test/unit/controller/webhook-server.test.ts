import { expect, test } from "vitest";
import { WebhookServer } from "../../../sdk/kubearmor/controller/webhook-server.ts";
import { selfSigned } from "../../sandbox/certificate.ts";

/** Go's default, which the API server's client for webhooks has. */
const API_SERVER_IDLES_MS = 90_000;

test("an idle connection, used or not, is kept for longer than the API server keeps it", async () => {
  const { server } = new WebhookServer(await selfSigned("webhook"), undefined!, undefined!);
  const { keepAliveTimeout, headersTimeout, requestTimeout } = server;
  expect(Math.min(keepAliveTimeout, headersTimeout, requestTimeout)).toBeGreaterThan(API_SERVER_IDLES_MS);
});
