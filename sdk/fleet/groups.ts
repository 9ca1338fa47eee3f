/** Values by group and then by UID. */
export class Groups<T> {
  readonly #groups = new Map<string, Map<string, T>>();

  set(group: string, uid: string, value: T): void {
    const members = this.#groups.get(group) ?? new Map<string, T>();
    this.#groups.set(group, members.set(uid, value));
  }

  delete(group: string, uid: string): void {
    const members = this.#groups.get(group);
    if (members?.delete(uid) && members.size === 0) this.#groups.delete(group);
  }

  of(group: string): T[] {
    return [...(this.#groups.get(group)?.values() ?? [])];
  }

  names(): Iterable<string> {
    return this.#groups.keys();
  }
}
