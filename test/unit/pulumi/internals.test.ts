// The contract with the installed @pulumi/pulumi. test/e2e/pulumi/internals.test.ts has the one with the CLI.
import { createRequire } from "node:module";
import { promisify } from "node:util";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import {
  engineAddress,
  hasEngine,
  isWrappedSecret,
  providerSetting,
  rowOf,
  valueWithUnknowns,
  wrapSecret,
} from "../../../components/lifecycle/host/internals.ts";
import { hasUnknowns } from "../../../components/lifecycle/host/lifecycle.ts";
import { connectionOf } from "../../../components/support/connection.ts";

const require = createRequire(import.meta.resolve("@pulumi/pulumi"));
const URN = "urn:pulumi:dev::shop::test:index:Part::part";

describe("in a provider", () => {
  const { argv } = process;
  afterEach(() => {
    process.argv = argv;
    pulumi.runtime.resetOptions("", "", 0, "", "", false, "");
  });

  test("messages reach the engine that the last argument names, on the resource's row", async () => {
    const grpc = require("@grpc/grpc-js");
    const { Empty } = require("google-protobuf/google/protobuf/empty_pb.js");
    const logged = [];
    const server = new grpc.Server();
    onTestFinished(() => server.forceShutdown());
    server.addService(require("./proto/engine_grpc_pb.js").EngineService, {
      log: ({ request }, done) => (logged.push(request.toObject()), done(null, new Empty())),
    });
    const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
    process.argv = ["node", "host.js", "--logtostderr", `127.0.0.1:${port}`];

    expect(engineAddress()).toEqual({ host: "127.0.0.1", port });
    await pulumi.log.info("3 of 5", rowOf(URN), undefined, true);
    expect(logged).toMatchObject([{ urn: URN, message: "3 of 5", ephemeral: true }]);
    expect(hasEngine()).toBe(true);
  });

  test("without that argument there is no row, and one warning says so", () => {
    const printed = vi.spyOn(console, "error").mockImplementation(() => {});
    onTestFinished(() => printed.mockRestore());
    process.argv = ["node", "host.js"];
    expect([rowOf(URN), rowOf(URN)]).toEqual([undefined, undefined]);
    expect(printed.mock.calls).toEqual([[expect.stringMatching(/cannot find Pulumi's engine.*Upgrade/)]]);
  });

  test("secrets and unknown values have the shape in which Pulumi sends them", () => {
    expect(pulumi.runtime.unwrapRpcSecret(wrapSecret("a"))).toBe("a");
    expect([wrapSecret("a"), { value: "a" }, null].map(isWrappedSecret)).toEqual([true, false, false]);
    expect(hasUnknowns({ list: [pulumi.runtime.unknownValue] })).toBe(true);
  });
});

describe("in a program's preview", () => {
  const preview = () =>
    pulumi.runtime.setMocks(
      { newResource: ({ name, inputs }) => ({ id: name, state: inputs }), call: () => ({}) },
      "shop",
      "dev",
      true,
    );
  // A registration that is still under way would reach the next test's mocks.
  afterEach(async () => {
    await new Promise(setImmediate);
    await require("./runtime/settings").waitForRPCs();
  });

  test("mocks have no engine", async () => {
    await preview();
    expect(hasEngine()).toBe(false);
  });

  test("the known parts of an Output can be read beside the unknown ones", async () => {
    await preview();
    const { known, later } = await valueWithUnknowns(pulumi.output({ known: pulumi.secret(1), later: pulumi.unknown }));
    expect(known).toBe(1);
    expect(pulumi.isUnknown(later)).toBe(true);
    expect(await valueWithUnknowns(pulumi.output(pulumi.unknown).apply(String))).toBeUndefined();
  });

  test("an Output that cannot be read so is an error that names the way out", () => {
    expect(() => valueWithUnknowns({ promise: pulumi.output(1) } as any)).toThrow(/no Output\.promise.*Upgrade/);
  });

  test("a provider's setting is told from one that is left out, and from one that is unknown", async () => {
    await preview();
    const provider = new k8s.Provider("cluster", { kubeconfig: "a.yaml", context: pulumi.output(pulumi.unknown) });
    const read = (key) => valueWithUnknowns(providerSetting(provider, key).apply((value) => ({ value })));
    expect(await read("kubeconfig")).toEqual({ value: "a.yaml" });
    expect(await read("cluster")).toEqual({ value: undefined });
    expect(await (providerSetting(provider, "context") as any).isKnown).toBe(false);
  });

  test("a provider that shows no settings is refused, not taken for the ambient cluster", async () => {
    await preview();
    const provider = new (class extends pulumi.ProviderResource {})("kubernetes", "bare");
    const component = new pulumi.ComponentResource("test:index:Part", "part", {}, { provider });
    expect(() => connectionOf(component)).toThrow("kubeconfig cannot be read, so its cluster is unknown");
  });
});
