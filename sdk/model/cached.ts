type Cache<Key, Value> = Pick<Map<Key, Value>, "get" | "has"> & { set(key: Key, value: Value): unknown };

/** The value of `key` in a Map or a WeakMap. If there is none yet, it is made and stored. */
export function cached<Key, Value>(cache: Cache<Key, Value>, key: NoInfer<Key>, make: () => NoInfer<Value>): Value {
  if (!cache.has(key)) cache.set(key, make());
  return cache.get(key) as Value;
}
