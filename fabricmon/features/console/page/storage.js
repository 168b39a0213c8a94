// What the browser keeps for this page. A browser that keeps nothing still works until a reload.

const inMemory = new Map();

export function recall(name) {
  const key = `fabricmon.${name}`;
  try {
    return sessionStorage.getItem(key) ?? localStorage.getItem(key);
  } catch {
    return inMemory.get(key) ?? null;
  }
}

/** A null value forgets it. Unless it is kept `forGood`, it goes with the tab. */
export function remember(name, value, forGood = false) {
  const key = `fabricmon.${name}`;
  try {
    sessionStorage.removeItem(key);
    localStorage.removeItem(key);
    if (value !== null) (forGood ? localStorage : sessionStorage).setItem(key, value);
  } catch {
    inMemory.set(key, value);
  }
}

/** Forget what this tab keeps under names that start with `prefix`. */
export function forgetAll(prefix) {
  const among = (keys) => keys.filter((key) => key.startsWith(`fabricmon.${prefix}`));
  try {
    for (const key of among(Object.keys(sessionStorage))) sessionStorage.removeItem(key);
  } catch {
    for (const key of among([...inMemory.keys()])) inMemory.delete(key);
  }
}
