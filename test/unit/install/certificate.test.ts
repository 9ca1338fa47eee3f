import { createPrivateKey, X509Certificate } from "node:crypto";
import { afterEach, expect, test, vi } from "vitest";
import { certificate } from "../../../components/lifecycle/certificate/certificate.ts";
import { logCertificates } from "../../../components/lifecycle/certificate/log-certificates.ts";

const DAY = 86_400_000;
const inputs = { host: "hook.kubearmor.svc", validity: "730d" };
const context: any = {};

afterEach(() => vi.useRealTimers());

test("it is stable for half of its life, and is then renewed under the same authority", async () => {
  const start = Date.now();
  const first = { ...inputs, ...(await certificate.create(inputs, context)) };
  vi.useFakeTimers({ toFake: ["Date"], now: start + 364 * DAY });
  expect(await certificate.diff(first, inputs, context)).toBe("none");
  vi.setSystemTime(start + 366 * DAY);
  expect(await certificate.diff(first, inputs, context)).toBe("update");

  const second = { ...inputs, ...(await certificate.update(first, inputs, context)) };
  expect(await certificate.diff(second, inputs, context)).toBe("none");
  expect(second.authority).toBe(first.authority);
  expect(second.key).not.toBe(first.key);
  const authority = new X509Certificate(first.authority);
  for (const [issued, days] of [
    [first, 730],
    [second, 366 + 730],
  ] as const) {
    const serving = new X509Certificate(issued.certificate);
    expect([serving.verify(authority.publicKey), serving.checkIssued(authority), serving.ca]).toEqual([
      true,
      true,
      false,
    ]);
    expect(serving.checkPrivateKey(createPrivateKey(issued.key))).toBe(true);
    expect(serving.checkHost(inputs.host)).toBe(inputs.host);
    expect(Math.round((serving.validToDate.getTime() - start) / DAY)).toBe(days);
  }
});

test("it is valid already for an API server whose clock is behind", async () => {
  const issued = await certificate.create(inputs, context);
  for (const pem of [issued.authority, issued.certificate]) {
    expect(new X509Certificate(pem).validFromDate.getTime()).toBeLessThan(Date.now() - DAY / 2);
  }
});

test("the log feeds' certificates each serve one side, and keep their authority when the relay's name changes", async () => {
  const first = { hosts: ["a"], ...(await logCertificates.create({ hosts: ["a"] }, context)) };
  expect(await logCertificates.diff(first, { hosts: ["a"] }, context)).toBe("none");
  expect(await logCertificates.diff(first, { hosts: ["b"] }, context)).toBe("update");
  const second = await logCertificates.update(first, { hosts: ["b"] }, context);
  const [client, server] = [new X509Certificate(second.client), new X509Certificate(second.server)];
  const { publicKey } = new X509Certificate(first.authority);
  expect([client.verify(publicKey), server.verify(publicKey), server.checkHost("b")]).toEqual([true, true, "b"]);
  const [SERVER_AUTH, CLIENT_AUTH] = ["1.3.6.1.5.5.7.3.1", "1.3.6.1.5.5.7.3.2"];
  expect([client.keyUsage, server.keyUsage]).toEqual([[CLIENT_AUTH], [SERVER_AUTH]]);
});
