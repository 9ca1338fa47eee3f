import { expect } from "vitest";

/** Matches the controller's name for the profile of this "namespace_owner_container", whatever its digest. */
export const aProfile = (parts: string, before = ""): any =>
  expect.stringMatching(RegExp(`^${before}kubearmor-${parts}_[0-9a-f]{16}$`));

/** The same, as an annotation has it. */
export const aLocalProfile = (parts: string): any => aProfile(parts, "localhost/");
