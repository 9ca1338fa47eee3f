import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { command, excerpt, listSome, printableLines } from "../../../sdk/model/wording.ts";

test.each([
  ["a", "a"],
  ["ab", "a and b"],
  ["abcd", "a, b, c and d"],
  ["abcde", "a, b, c and 2 more"],
])("the list %s reads %j", (letters, expected) => {
  expect(listSome([...letters])).toBe(expected);
});

test("an excerpt is one line of bounded length", () => {
  expect(excerpt("  first\n\tsecond.")).toBe("first second");
  expect(excerpt("x".repeat(1000), 5)).toBe("xxxx…");
});

test("a shell reads each word of a command as it was given", () => {
  const words = ["shop/prod/armor", "two words", "it's", "$HOME", "*", "a;b", ""];
  const line = command("printf", "%s\\n", ...words).slice(1, -1);
  expect(execFileSync("sh", ["-c", line], { encoding: "utf8" })).toBe(`${words.join("\n")}\n`);
});

test("escape codes, bidirectional marks and newlines from a cluster are not passed on", () => {
  const forged = "a\u001b[2J\u001b]0;title\u0007b\u202ec\nerror: d\re";
  expect(excerpt(forged)).toBe("ab c error: d e");
  expect(listSome([forged, "f"])).toBe("ab c error: d e and f");
  expect(printableLines(`ours\n${forged}`)).toBe("ours\nab c\nerror: d e");
});
