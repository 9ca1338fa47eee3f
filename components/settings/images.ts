import { z } from "zod";

export const DEFAULT_REGISTRY = "docker.io/kubearmor";

/** Runs the built-in controller, whose code comes from a ConfigMap. */
export const NODE_IMAGE = "docker.io/library/node:24.16.0-slim";

const NAME = /(?:[A-Za-z0-9.-]+(?::\d+)?\/)?[a-z0-9._-]+(?:\/[a-z0-9._-]+)*/.source;
const TAG = /:\w[\w.-]{0,127}/.source;
const DIGEST = /@(?:sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})/.source;

const reference = z
  .string()
  .regex(
    new RegExp(`^${NAME}(?:${TAG}|(?:${TAG})?${DIGEST})$`),
    'expected a whole reference with a tag or a digest, such as "mirror.example/kubearmor:v1.7.4"',
  )
  .refine(
    (image) => !/:(?:latest|stable)$/.test(image),
    "this tag changes without a preview; name a release or a digest",
  )
  .optional();

export const images = z
  .strictObject({
    agent: reference.describe("The agent and its sidecar. It must be the release that version names."),
    init: reference.describe("The init container of nodes without BTF."),
    controller: reference.describe("Upstream's controller, where that serves the webhook."),
    relay: reference.describe("The relay."),
    node: reference.describe(`Node.js 22.19 or later, for the built-in controller, in place of ${NODE_IMAGE}.`),
  })
  .default({})
  .describe("Whole references, digests included. Each replaces the one that registry and version give.");

export type ImageRole = keyof z.output<typeof images>;
