import { describe, expect, it } from "vitest";
import { enforcerState, KERNEL_ANNOTATION, kernelReport, kernelWord, nodeFault } from "../../../sdk/model/enforcer.ts";
import { ENFORCER_LABEL } from "../../../sdk/model/names.ts";

const UID = "0b0c3f0e-5d0a-4a57-9c57-3f6a1c2d4e5f";
const reporting = (text: string) => ({ metadata: { annotations: { [KERNEL_ANNOTATION]: text } } });

describe("a node's enforcer label", () => {
  it.each([
    ["apparmor", { enforcer: "apparmor", pending: false }],
    ["bpf-pending", { enforcer: "bpf", pending: true }],
    ["pending", { pending: true }],
    ["constructor", undefined],
    ["5577006791947779410", undefined],
  ])("reads %s", (label, state) => {
    expect(enforcerState({ metadata: { labels: { [ENFORCER_LABEL]: label } } })).toEqual(state);
  });

  it("says nothing of a node without one", () => {
    expect(enforcerState({ metadata: {} })).toBeUndefined();
  });
});

describe("the kernel's word", () => {
  it.each([
    ['{"lost":[]}', "kept"],
    ['{"lost":["3f6a1c2d4e5f"]}', "lost"],
    ['{"lost":["000000000000"],"later":1}', "kept"],
    ['{"lost":[],"overflow":true}', "lost"],
    ['{"lost":', "unreported"],
    ["null", "unreported"],
  ])("in %s is %s", (text, word) => {
    expect(kernelWord(kernelReport(reporting(text)), UID)).toBe(word);
  });

  it("is unreported where no sidecar writes", () => {
    expect(kernelWord(kernelReport({ metadata: {} }), UID)).toBe("unreported");
  });

  it("explains a fault without repeating the node's text", () => {
    expect(nodeFault(reporting('{"lost":[]}'))).toBeUndefined();
    expect(nodeFault(reporting('{"lost":[],"fault":"no-tunables"}'))).toContain("tunables/global");
    expect(nodeFault(reporting('{"lost":[],"fault":"<b>"}'))).not.toContain("<b>");
  });
});
