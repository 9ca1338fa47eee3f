/** Values by group and then by UID. */
export class Groups<T> {
  readonly #groups = new Map<string, Map<string, T>>();

  set(group: string, uid: string, value: T): void {
    if (!this.#groups.get(group)?.set(uid, value)) this.#groups.set(group, new Map<string, T>().set(uid, value));
  }

  delete(group: string, uid: string): void {
    const members = this.#groups.get(group);
    if (members?.delete(uid) && members.size === 0) this.#groups.delete(group);
  }

  of(group: string): T[] {
    const members = this.#groups.get(group);
    return members ? [...members.values()] : [];
  }

  names(): Iterable<string> {
    return this.#groups.keys();
  }
}
