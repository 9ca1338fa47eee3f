// The reader of the audit log, on a socket that is a list of records.
import { expect, test } from "vitest";
import { evaluate } from "./python.ts";

const READ = `
import contextlib, struct, types
from audit_log import AuditLog
records = iter([struct.pack("=IHHII", 0, kind, 0, 0, 0) + f'{kind} profile="kubearmor-a"'.encode() for kind in given])
log, result = AuditLog(), []
log.socket = types.SimpleNamespace(recv=lambda _: next(records))
log.readers.append(types.SimpleNamespace(hear=lambda text: result.append(int(text.split()[0]))))
with contextlib.suppress(StopIteration):
    log.run()`;

test("only the security module's own records are heard, and none whose text a program has chosen", async () => {
  const [USER, USER_AVC, EXECVE, AVC, APPARMOR_DENIED, VIRT_CONTROL] = [1005, 1107, 1309, 1400, 1503, 2500];
  expect(await evaluate(READ, [USER, USER_AVC, EXECVE, AVC, APPARMOR_DENIED, VIRT_CONTROL])).toEqual([
    AVC,
    APPARMOR_DENIED,
  ]);
});
