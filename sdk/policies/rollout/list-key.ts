import { digest } from "../../model/digest.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";

/** It leaves out the name, which Pulumi may derive. */
export const listKey = ({ metadata, spec }: PolicyObject): string => digest([metadata.namespace, spec]).slice(0, 16);
