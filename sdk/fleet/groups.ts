/** Values by group and then by an ID, which is usually a UID. */
export class Groups<T, Id = string> {
  readonly #groups = new Map<string, Map<Id, T>>();

  set(group: string, id: Id, value: T): void {
    if (!this.#groups.get(group)?.set(id, value)) this.#groups.set(group, new Map<Id, T>().set(id, value));
  }

  delete(group: string, id: Id): void {
    const members = this.#groups.get(group);
    if (members?.delete(id) && members.size === 0) this.#groups.delete(group);
  }

  of(group: string): T[] {
    const members = this.#groups.get(group);
    return members ? [...members.values()] : [];
  }

  names(): Iterable<string> {
    return this.#groups.keys();
  }
}
