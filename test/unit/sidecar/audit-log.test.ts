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

const READ_IN_TIME = `
import contextlib, struct, types
import audit_log
times, clock = iter(given), types.SimpleNamespace()

def recv(_):
    made_at, read_at = next(times)
    clock.time = lambda: read_at
    return struct.pack("=IHHII", 0, 1400, 0, 0, 0) + f'audit({made_at:.3f}:1): profile="kubearmor-a"'.encode()

audit_log.time, log = clock, audit_log.AuditLog()
log.socket = types.SimpleNamespace(recv=recv)
with contextlib.suppress(StopIteration):
    log.run()
result = log.overruns > 0`;

test.each([
  ["64 are made before the first is read", 64, 1, 1000, false],
  ["65 are", 65, 1, 1000, true],
  ["many are made, and each is read at once", 1000, 1, 0, false],
  ["the reader stays 50 behind", 1000, 10, 505, false],
  ["the reader stays 70 behind", 1000, 10, 705, true],
])("the kernel's queue may have been full only past its length: %s", async (_, count, everyMs, lagMs, isLost) => {
  const times = Array.from({ length: count }, (_, index) => [index * everyMs, index * everyMs + lagMs]);
  const inSeconds = times.map((pair) => pair.map((ms) => 1_800_000_000 + ms / 1000));
  expect(await evaluate(READ_IN_TIME, inSeconds)).toBe(isLost);
});
