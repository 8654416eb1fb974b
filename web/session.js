// What outlasts a reload, until the tab is closed. The page also works where storage is full or forbidden.

// Servers under different prefixes may share an origin.
const scope = `reprise ${location.pathname} `;

/**
 * @template Value
 * @param {string} name
 * @param {Value} fallback
 * @returns {Value}
 */
export function recall(name, fallback) {
  try {
    return JSON.parse(sessionStorage.getItem(scope + name) ?? "null") ?? fallback;
  } catch {
    return fallback;
  }
}

/**
 * @param {string} name
 * @param {unknown} value
 */
export function remember(name, value) {
  try {
    sessionStorage.setItem(scope + name, JSON.stringify(value));
  } catch {
    // The value then lasts until the next reload.
  }
}
