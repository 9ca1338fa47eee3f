/** By minor version, the first patch that refuses a Binding which adds an AppArmor annotation. Later minors all do. */
const FIRST_TO_REFUSE: Record<number, number> = { 35: 11, 36: 7, 37: 3 };

/** By its version alone: a vendor may have taken the change into an older one, which only a real Binding shows. */
export function refusesAnnotatedBindings(version: string): boolean {
  const [, minor = 0, patch = 0] = (/^v?1\.(\d+)\.(\d+)/.exec(version) ?? []).map(Number);
  return minor > 37 || patch >= (FIRST_TO_REFUSE[minor] ?? Infinity);
}
