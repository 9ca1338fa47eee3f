// Any argument may be a secret, an Output, a promise or unknown. Each run is compared with one on the plain values.
import * as pulumi from "@pulumi/pulumi";
import * as fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { SIGNATURES } from "../../../components/settings/signatures.ts";
import { fieldsOf } from "../package/schema-fields.ts";
import { mapSecrets, POLICY_FILE, revealed, underMocks, UNKNOWN, unknownOutput, type Mocked } from "./mocked.ts";
import { draw, MARK, oneOf, randomFrom, seeds, wrapSome } from "./random-arguments.ts";

// Hashing and sending the real one would take most of each run.
vi.mock("../../../sdk/kubearmor/controller/bundle.ts", async (original) => ({
  ...(await original<object>()),
  controllerBundle: () => "the controller",
}));

const SEED = Number(process.env.SEED ?? 16);
const TIMES = process.env.FULL ? 5 : 1;

const RUNS = { KubeArmor: 6, SecurityPolicy: 16 };

/** Less the list of secrets that a provider is to hide. */
const inputsOf = ({ resources }: Mocked) =>
  Object.fromEntries([...resources].map(([key, { secrets, ...inputs }]) => [key, revealed(inputs)]));

/** `value`, with what it lacks taken from `whole`. */
function completed(value: any, whole: any): unknown {
  if (value === UNKNOWN) return whole;
  if (Array.isArray(value)) return value.map((inner, index) => completed(inner, whole?.[index]));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, completed(inner, whole?.[key])]));
}

function marksIn(value: unknown): string[] {
  return pulumi.Output.isInstance(value) || value instanceof Promise
    ? []
    : typeof value === "object" && value !== null
      ? Object.values(value).flatMap(marksIn)
      : (String(value).match(MARK) ?? []);
}

describe.each(Object.entries(SIGNATURES))("%s", { timeout: 60_000 * TIMES }, (name, { schema, plain }) => {
  const drawArguments = (random) => ({
    ...draw(schema, random),
    ...(name === "PolicySet" && { files: [POLICY_FILE] }),
  });
  const check = (property) =>
    fc.assert(
      fc.asyncProperty(seeds, (seed) => property(randomFrom(seed))),
      { seed: SEED, numRuns: (RUNS[name] ?? 4) * TIMES },
    );

  test("makes the same resources from secrets, Outputs and promises, and shows no secret", async () => {
    await check(async (random) => {
      const [args, preview] = [drawArguments(random), random.nextBoolean()];
      const expected = await underMocks(name, () => args, preview);
      const marks: string[] = [];
      const secret = (value, path) => {
        // A pool's name is part of its DaemonSet's, which Pulumi shows.
        const shown = path.startsWith("nodePools") ? marksIn(args.nodePools?.map((pool) => pool.name)) : [];
        marks.push(...marksIn(value).filter((mark) => !shown.includes(mark)));
        return pulumi.secret(value);
      };
      const wrap = (value, path) => oneOf(random, [secret, secret, pulumi.output, async (it) => it])(value, path);
      const actual = await underMocks(name, () => wrapSome(schema, args, { random, plain, wrap }), preview);

      expect(inputsOf(actual)).toEqual(inputsOf(expected));
      // A secret wave stays out of the report, which is not secret.
      if (actual.secretOutputs.includes("wave")) delete expected.outputs.report?.wave;
      expect(actual.outputs).toEqual(expected.outputs);
      const open = [...actual.resources].map(([key, inputs]) => [
        key,
        mapSecrets(inputs, (inner) => void expect(inner, `a secret among the inputs of ${key}`).not.toBeNull()),
      ]);
      const outputs = Object.entries(actual.outputs).filter(([key]) => !actual.secretOutputs.includes(key));
      const shown = marksIn([open, outputs, actual.logs]);
      expect(marks.filter((mark) => shown.includes(mark))).toEqual([]);
    });
  });

  test("previews the same resources while values are unknown, and guesses none", async () => {
    await check(async (random) => {
      const args = drawArguments(random);
      const expected = inputsOf(await underMocks(name, () => args, true));
      // Few, so that something is left to compare.
      const later = () => oneOf(random, [unknownOutput(), pulumi.secret(unknownOutput())]);
      const often = oneOf(random, [1, 10, 50]);
      const wrap = (value) => (random.nextInt(1, often) === 1 ? later() : value);
      const actual = inputsOf(await underMocks(name, () => wrapSome(schema, args, { random, plain, wrap }), true));

      // The values decide whether these exist, as docs/arguments.md says.
      const unsure =
        /:(DaemonSet it-agent-|SecurityContextConstraints |ResourceQuota |PriorityClass |LogCertificates |Secret it-log-)/;
      const isSure = (key) => !unsure.test(key);
      expect(Object.keys(actual).filter(isSure).sort()).toEqual(Object.keys(expected).filter(isSure).sort());
      expect(expected).toMatchObject(JSON.parse(JSON.stringify(completed(actual, expected))));
    });
  });

  test("has no field that the draws cannot reach", async () => {
    const unreached = new Set(fieldsOf(schema).map(({ path }) => path));
    for (const field of unreached)
      if (plain.some((each) => `${each}.`.startsWith(`${field.replaceAll("[]", ".*")}.`))) unreached.delete(field);
    // Only a restart may have it.
    unreached.delete("carries.confined");
    const wrap = (value, path) => (value !== undefined && unreached.delete(path), value);
    const always = { nextInt: (min) => min, nextBoolean: () => true };
    const property = fc.property(seeds, (seed) => {
      const random = randomFrom(seed);
      if (unreached.size > 0) wrapSome(schema, draw(schema, random), { random: always, plain, wrap });
    });
    await fc.assert(property, { seed: SEED, numRuns: 5000 });
    expect([...unreached]).toEqual([]);
  });
});
