import { z } from "zod";
import { PREFLIGHT_IMAGE } from "../../sdk/model/policy.ts";
import { DEFAULT_RELAY_VERSION } from "./version.ts";

export const DEFAULT_REGISTRY = "docker.io/kubearmor";

/** Runs the controller, whose code comes from a ConfigMap. */
export const NODE_IMAGE = "docker.io/library/node:24.24.0-slim";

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
    relay: reference.describe("The relay."),
    node: reference.describe(`Node.js 22.19 or later, for the controller, in place of ${NODE_IMAGE}.`),
  })
  .default({})
  .describe("Whole references, digests included. Each replaces the one that registry and version give.");

type Images = z.output<typeof images>;

/** KubeArmor's images, each with the key of `images` that replaces it. */
export const KUBEARMOR_IMAGES = {
  kubearmor: "agent",
  "kubearmor-init": "init",
  "kubearmor-relay-server": "relay",
} satisfies Record<string, keyof Images>;

export interface ImageSettings {
  registry: string;
  version: string;
  images: Images;
  relay?: { version: string };
}

/** Nodes that pull from a mirror are seldom allowed to reach Docker Hub, and `registry` does not move Node.js. */
export function whyMirrorIsIncomplete({ registry, version, images, relay }: ImageSettings): string | undefined {
  if (registry === DEFAULT_REGISTRY || images.node !== undefined) return undefined;
  return (
    "registry is set, but it moves only KubeArmor's images, and the controller runs on Node.js. " +
    `Mirror ${NODE_IMAGE} and name the copy here, or give that name if the nodes can pull it. ` +
    `Under registry, mirror ${DEFAULT_REGISTRY}/kubearmor:${version}; ` +
    `for nodes without BTF, ${DEFAULT_REGISTRY}/kubearmor-init:${version}; and for a relay, ` +
    `${DEFAULT_REGISTRY}/kubearmor-relay-server:${relay?.version ?? DEFAULT_RELAY_VERSION}. ` +
    `For a restart, mirror ${PREFLIGHT_IMAGE} and name it in restart.preflight.image`
  );
}
