import { expect, test } from "vitest";
import { underMocks } from "./mocked.ts";

/** What `policyAuthors` adds, by "Kind name". */
async function made(policyAuthors?: unknown) {
  const { resources } = await underMocks("KubeArmor", () => ({ policyAuthors }));
  const own = [...resources].filter(([key]) => / it-policy-(author|names)/.test(key));
  return Object.fromEntries(own.map(([key, inputs]) => [key.split(":").at(-1), inputs]));
}

const aggregatedTo = (objects: any) =>
  Object.keys(objects["ClusterRole it-policy-author"].metadata.labels).flatMap(
    (key) => key.split("aggregate-to-")[1] ?? [],
  );

test("nobody gains a right unless it is asked for, and then namespace admins do, under the guards", async () => {
  expect(await made()).toEqual({});
  const objects = await made({});
  expect(aggregatedTo(objects)).toEqual(["admin"]);
  expect(Object.keys(objects).filter((key) => key.startsWith("ValidatingAdmissionPolicy"))).toHaveLength(4);
});

test("named groups get one binding in each of their namespaces, and admins get nothing", async () => {
  const groups = [
    { name: "a", namespaces: ["shop", "pay"] },
    { name: "b", namespaces: ["pay"] },
  ];
  const objects = await made({ groups });
  const subjectsIn = (namespace: string) =>
    objects[`RoleBinding it-policy-author-${namespace}`].subjects.map(({ name }) => name);
  expect([aggregatedTo(objects), subjectsIn("shop"), subjectsIn("pay")]).toEqual([[], ["a"], ["a", "b"]]);
});
